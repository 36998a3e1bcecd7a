#include "emit/onnx/sizes.h"

#include <algorithm>

#include "base/checked.h"

namespace sprat::emit {
namespace {

constexpr int64_t largest_divisor = 64;
// Bounds the search for products, which takes cubic time.
constexpr size_t most_sources = 64;

struct Line {
  int64_t factor;
  int64_t term;
};

// wanted = factor * base + term, in whole numbers.
std::optional<Line> fit(const Series& wanted, const Series& base) {
  const auto other = static_cast<size_t>(
      std::ranges::find_if(base, [&](int64_t each) { return each != base[0]; }) - base.begin());
  if (other == base.size()) return {};
  const int64_t factor = (wanted[other] - wanted[0]) / (base[other] - base[0]);
  for (size_t i = 0; i < base.size(); ++i) {
    const int64_t distance = base[i] - base[0];
    if (std::abs(factor) > max_elements || std::abs(distance) > max_elements ||
        wanted[i] - wanted[0] != factor * distance)
      return {};
  }
  return Line{factor, checked_add(wanted[0], checked_mul(-factor, base[0]))};
}

// Each result is capped, so that a product too large to be a size fits nothing and cannot overflow.
template <class Combine>
Series combined(Series a, const Series& b, Combine combine) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = std::min<int64_t>(combine(a[i], b[i]), max_elements);
  return a;
}

}  // namespace

void Sizes::note(const Series& dimension, const Name& tensor, int64_t axis) {
  if (!is_steady(dimension)) sources_[dimension] = {tensor, axis};
}

Name Sizes::read(Sources::value_type& source) {
  Source& where = source.second;
  if (where.read.empty())
    where.read = message_.add("Shape", {where.tensor}, {{"start", where.axis}, {"end", where.axis + 1}});
  return where.read;
}

Name Sizes::times_plus(Name base, int64_t factor, int64_t term) {
  if (factor != 1) base = message_.add("Mul", {base, message_.integers({factor})});
  return term == 0 ? base : message_.add("Add", {base, message_.integers({term})});
}

Name Sizes::number(const Series& wanted) {
  if (is_steady(wanted)) return message_.integers({wanted[0]});
  if (const auto found = sources_.find(wanted); found != sources_.end()) return read(*found);
  if (std::ranges::any_of(wanted, [](int64_t each) { return each < -max_elements || each > max_elements; }))
    throw VariesWithSize{message_.layer};
  for (auto& source : sources_) {
    if (const std::optional<Line> line = fit(wanted, source.first))
      return times_plus(read(source), line->factor, line->term);
  }
  if (const Name name = from_two_or_three(wanted); !name.empty()) return name;
  // Rounded down, or rounded up.
  for (int64_t divisor = 2; divisor <= largest_divisor; ++divisor) {
    for (const int64_t lead : {int64_t{0}, divisor - 1}) {
      for (auto& source : sources_) {
        Series quotients = source.first;
        for (int64_t& each : quotients) each = (each + lead) / divisor;
        const std::optional<Line> line = fit(wanted, quotients);
        if (!line) continue;
        const Name quotient =
            message_.add("Div", {times_plus(read(source), 1, lead), message_.integers({divisor})});
        return times_plus(quotient, line->factor, line->term);
      }
    }
  }
  throw VariesWithSize{message_.layer};
}

Name Sizes::from_two_or_three(const Series& wanted) {
  if (sources_.size() > most_sources) return {};
  for (auto& a : sources_) {
    for (auto& b : sources_) {
      const std::pair<const char*, Series> pairs[] = {{"Mul", combined(a.first, b.first, std::multiplies())},
                                                      {"Add", combined(a.first, b.first, std::plus())},
                                                      {"Sub", combined(a.first, b.first, std::minus())}};
      for (const auto& [type, base] : pairs) {
        if (const std::optional<Line> line = fit(wanted, base))
          return times_plus(message_.add(type, {read(a), read(b)}), line->factor, line->term);
      }
      for (auto& c : sources_) {
        const std::optional<Line> line = fit(wanted, combined(pairs[0].second, c.first, std::multiplies()));
        if (line)
          return times_plus(message_.add("Mul", {message_.add("Mul", {read(a), read(b)}), read(c)}),
                            line->factor, line->term);
      }
    }
  }
  return {};
}

Name Sizes::vector(const std::vector<Series>& numbers) {
  if (std::ranges::all_of(numbers, is_steady)) {
    Integers steady;
    for (const Series& each : numbers) steady.push_back(each[0]);
    return message_.integers(steady);
  }
  std::vector<Name> parts;
  for (const Series& each : numbers) parts.push_back(number(each));
  return parts.size() == 1 ? parts[0] : message_.add("Concat", parts, {{"axis", int64_t{0}}});
}

}  // namespace sprat::emit

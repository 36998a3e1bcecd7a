#include "emit/guards.h"

#include <algorithm>
#include <map>
#include <set>

#include "emit/tracing.h"
#include "emit/valuation.h"
#include "ops/inline_bodies.h"

namespace sprat::emit {
namespace {

using Kind = Guard::Kind;
using Guards = std::vector<Guard>;
using Point = std::vector<int64_t>;  // A value for each symbol.

// Every size is looked at up to the first of these. Up to the second, powers of two and guards' ends are.
constexpr int64_t last_near_size = 1100;
constexpr int64_t last_far_size = 1 << 23;

bool is_symbol(const Expression& expression) {
  return expression.terms.empty() && !expression.quotient && !expression.minimum;
}

bool holds(const Guard& guard, const Valuation& sizes) {
  const int64_t value = sizes.of(guard.expression);
  // clang-format off
  switch (guard.kind) {
    case Kind::at_least: return value >= guard.value;
    case Kind::at_most: return value <= guard.value;
    case Kind::equal: return value == guard.value;
    default: return value != guard.value;
  }
  // clang-format on
}

std::set<Guard> guards_of(const Symbols& symbols) {
  std::set<Guard> guards;
  for (const Expression& each : symbols.expressions()) {
    if (each.least == each.most) {
      guards.insert({each.id, Kind::equal, each.least});
      continue;
    }
    // Each of these sizes may be right or wrong by itself.
    if (is_symbol(each))
      guards.insert({{each.id, Kind::at_least, 0}, {each.id, Kind::unequal, 0}, {each.id, Kind::unequal, 1}});
    // The value just past a bound is often right, as where the smaller of two equal sizes is taken.
    if (each.least > (is_symbol(each) ? 2 : -Expression::largest))
      guards.insert({{each.id, Kind::at_least, each.least}, {each.id, Kind::at_least, each.least - 1}});
    if (each.most < Expression::largest)
      guards.insert({{each.id, Kind::at_most, each.most}, {each.id, Kind::at_most, each.most + 1}});
    for (const int64_t value : each.excluded) guards.insert({each.id, Kind::unequal, value});
  }
  return guards;
}

Point traced_point(const Symbols& symbols) {
  Point point;
  for (size_t symbol = 0; symbol < symbols.count(); ++symbol) point.push_back(symbols.value(symbol));
  return point;
}

// The points along one line that fail the same guards.
struct Region {
  size_t symbol = 0;  // That the line moves.
  Point nearest;
  Point further;
};

class Explorer {
 public:
  explicit Explorer(const GuardedTraces& traces)
      : traces_(traces),
        symbols_(*traces.written.symbols()),
        traced_(traced_point(symbols_)),
        imported_(guards_of(*traces.imported.symbols())),
        all_(imported_) {
    // A pass that finds two sizes unequal leaves the general form.
    for (const Guard& guard : guards_of(symbols_)) {
      if (guard.kind != Kind::unequal) all_.insert(guard);
    }
    std::set<size_t> seen;
    for (const Value node : traces.imported.schedule()) {
      for (const Dim dim : node.dims()) {
        if (dim.is_open() && seen.insert(dim.identity().second).second) dims_.push_back(dim);
      }
    }
  }

  Coverage run() {
    check_effort();
    for (size_t symbol = 0; symbol < symbols_that_matter(); ++symbol) scan(symbol, false);
    if (traces_.bounds.size() > 1) scan(0, true);
    for (const Region& region : regions_) probe(region);
    for (const Guards& failed : uncovered_) {
      const bool all_harmless =
          std::ranges::all_of(failed, [&](const Guard& guard) { return harmless_.contains(guard); });
      for (const Guard& guard : failed) {
        if (all_harmless || !harmless_.contains(guard)) checks_.insert(guard);
      }
    }
    for (const Guard& guard : unexplored_) {
      if (!harmless_.contains(guard)) checks_.insert(guard);
    }
    Coverage coverage = {{checks_.begin(), checks_.end()}, {}};
    for (auto& [symbol, gap] : gaps_) {
      gap.is_wide = is_confined(symbol);
      coverage.gaps.push_back(std::move(gap));
    }
    return coverage;
  }

 private:
  // Each size of each symbol works out every expression and every guard.
  void check_effort() const {
    size_t each = all_.size();
    for (const Expression& expression : symbols_.expressions()) each += 1 + expression.terms.size();
    const double effort = static_cast<double>(each) * static_cast<double>(traced_.size()) * last_near_size;
    if (const auto limit = traces_.written.limits().max_operations; effort > static_cast<double>(limit)) {
      fail(Code::limit_exceeded, "checking {} open sizes takes {:.3g} operations, and the limit is {}",
           traced_.size(), effort, limit);
    }
  }

  bool is_input(size_t symbol) const { return symbol < traces_.bounds.size(); }
  bool is_of_mark(size_t symbol) const {
    return !is_input(symbol) &&
           traces_.imported.observations[*observation_of(traces_.imported, symbol)].subprogram != nullptr;
  }

  // If a branch or a loop ends the model, nothing depends on the sizes of its results.
  size_t symbols_that_matter() const {
    const std::vector<Mark>& marks = traces_.imported.inline_bodies->taken.marks;
    const bool is_last = !marks.empty() && marks.back().layers == traces_.imported.scalar(0.0F)->layer;
    return is_last ? marks.back().symbols : traced_.size();
  }

  int64_t largest_size(size_t symbol) const {
    return is_input(symbol) && traces_.bounds[symbol] >= 0 ? traces_.bounds[symbol] : last_far_size;
  }

  // The nearest to the traced size first.
  std::vector<int64_t> sizes_to_try(size_t symbol) const {
    std::set<int64_t> all;
    for (int64_t size = is_input(symbol) ? 0 : -1; size <= last_near_size; ++size) all.insert(size);
    for (int64_t step = -64; step <= 64; ++step) all.insert(std::max<int64_t>(traced_[symbol] + step, 0));
    for (int64_t size = 1; size <= last_far_size; size *= 2) all.insert({size, size + 1});
    for (const Guard& guard : all_) {
      if (guard.value > 0) all.insert({guard.value - 1, guard.value, guard.value + 1});
    }
    std::vector<int64_t> sizes(all.begin(), all.upper_bound(largest_size(symbol)));
    std::ranges::sort(sizes, {},
                      [&](int64_t size) { return std::pair(std::abs(size - traced_[symbol]), size); });
    return sizes;
  }

  Point point_at(size_t symbol, int64_t size, bool all_inputs) const {
    Point point = traced_;
    point[symbol] = size;
    for (size_t other = symbol + 1; other < point.size(); ++other) {
      if (all_inputs && is_input(other)) point[other] = std::min(size, largest_size(other));
      // A later count may be of a part of this many.
      if (!is_input(other) && size >= 0) point[other] = std::min(point[other], size);
    }
    return point;
  }

  // Passes take every open dimension for more than 1. Their results hold at 1 and 0 too.
  bool is_ordinary(const Valuation& sizes) const {
    return std::ranges::all_of(dims_, [&](Dim dim) { return sizes(dim) > 1; });
  }

  Guards failed_at(const Point& point) const {
    const Valuation sizes(symbols_, point);
    const bool ordinary = is_ordinary(sizes);
    Guards failed;
    for (const Guard& guard : all_) {
      if (!holds(guard, sizes) && (ordinary || guard.kind == Kind::equal || imported_.contains(guard)))
        failed.push_back(guard);
    }
    return failed;
  }

  // Lets other inputs follow one, where an equality ties them: a mask's length follows a cache's.
  Point balanced(Point point, size_t moved) const {
    for (const Guard& guard : all_) {
      if (guard.kind != Kind::equal) continue;
      const auto excess = [&](const Point& at) {
        return Valuation(symbols_, at).of(guard.expression) - guard.value;
      };
      const int64_t before = excess(point);
      for (size_t other = point.size(); before != 0 && other-- > 0;) {
        if (!is_input(other) && !is_of_mark(other)) continue;
        Point next = point;
        ++next[other];
        const int64_t slope = excess(next) - before;
        if (other == moved || slope == 0) continue;
        next[other] = point[other] - before / slope;
        if (next[other] < 0 || next[other] > largest_size(other) || excess(next) != 0) continue;
        point = next;
        break;
      }
    }
    return point;
  }

  // Returns whether an equality fails there.
  bool note(size_t symbol, const Point& point) {
    const Guards failed = failed_at(point);
    if (failed.empty()) return false;
    const auto [place, added] = known_.emplace(failed, regions_.size());
    if (added) regions_.push_back({symbol, point, point});
    Region& region = regions_[place->second];
    if (region.symbol == symbol && point[symbol] <= 2 * region.nearest[symbol] + 64) region.further = point;
    return std::ranges::count(failed, Kind::equal, &Guard::kind) != 0;
  }

  void scan(size_t symbol, bool all_inputs) {
    for (const int64_t size : sizes_to_try(symbol)) {
      const Point point = point_at(symbol, size, all_inputs);
      if (note(symbol, point) && (is_input(symbol) || is_of_mark(symbol)))
        note(symbol, balanced(point, symbol));
    }
  }

  // A gap at this point, unless the graph does the model's work there. `taken` is whether the model runs.
  std::optional<Gap> gap_at(size_t symbol, const Point& point, bool& taken) const {
    try {
      const std::unique_ptr<Graph> fixed = traces_.trace_at(point);
      if (!fixed) return {};
      // Where one more side of a branch fails, a guard that fails may be that side's.
      taken |=
          std::ranges::equal(fixed->inline_bodies->taken.marks, traces_.imported.inline_bodies->taken.marks,
                             {}, &Mark::failure, &Mark::failure);
      const std::optional<std::string> layer =
          first_difference(traces_.imported, Valuation(*traces_.imported.symbols(), point), *fixed);
      return layer ? std::optional(Gap{symbol, point[symbol], *layer}) : std::nullopt;
    } catch (const NeedsValue&) {
      taken = true;
      return Gap{symbol, point[symbol], {}};
    } catch (const Failure& failure) {
      // A constant index is out of range there, so the model does not run.
      if (failure.error().code != Code::invalid_model) throw;
      return {};
    }
  }

  void probe(const Region& region) {
    const Guards failed = failed_at(region.nearest);
    bool taken = false;
    std::optional<Gap> gap = gap_at(region.symbol, region.nearest, taken);
    if (!gap && region.further != region.nearest) gap = gap_at(region.symbol, region.further, taken);
    // Comparing imported graphs says nothing of a pass's choice. And code that found two sizes equal may have
    // used either.
    Guards binding;
    for (const Guard& guard : failed) {
      if (guard.kind == Kind::equal || (taken && !gap && !imported_.contains(guard)))
        binding.push_back(guard);
    }
    checks_.insert(binding.begin(), binding.end());
    if (taken && !gap && !binding.empty()) gap = Gap{region.symbol, region.nearest[region.symbol], {}};
    // No warning is due for an empty input, or for one that only broadcasts against those that it is tied to.
    if (gap && gap->size >= (!is_input(gap->symbol) ? 0 : binding.empty() ? 1 : 2))
      gaps_.emplace(gap->symbol, *gap);

    if (binding.empty()) {
      if (gap) uncovered_.push_back(failed);
      if (taken && !gap) harmless_.insert(failed.begin(), failed.end());
    } else if (!taken && is_ordinary(Valuation(symbols_, region.nearest))) {
      // These may also fail where the equalities hold, away from every line.
      for (const Guard& guard : failed) {
        if (guard.kind != Kind::unequal) unexplored_.insert(guard);
      }
    }
  }

  // Whether the equalities hold only near the traced size.
  bool is_confined(size_t symbol) const {
    Guards equalities;
    for (const Guard& guard : checks_) {
      if (guard.kind == Kind::equal) equalities.push_back(guard);
    }
    const int64_t traced = traced_[symbol];
    return std::ranges::none_of(sizes_to_try(symbol), [&](int64_t size) {
      return (size >= 2 * traced || 2 * size <= traced) &&
             passes_checks(symbols_, equalities, balanced(point_at(symbol, size, false), symbol));
    });
  }

  const GuardedTraces& traces_;
  const Symbols& symbols_;
  const Point traced_;
  const std::set<Guard> imported_;
  std::set<Guard> all_;
  std::vector<Dim> dims_;
  std::vector<Region> regions_;
  std::map<Guards, size_t> known_;  // Positions in `regions_`, by what fails.
  std::vector<Guards> uncovered_;   // What fails in each region where the model does other work.
  std::set<Guard> harmless_;        // They fail in a region where it does the same.
  std::set<Guard> unexplored_;
  std::set<Guard> checks_;
  std::map<size_t, Gap> gaps_;
};

}  // namespace

Coverage find_coverage(const GuardedTraces& traces) { return Explorer(traces).run(); }

bool passes_checks(const Symbols& symbols, std::span<const Guard> checks, std::vector<int64_t> first) {
  while (first.size() < symbols.count()) first.push_back(symbols.value(first.size()));
  const Valuation sizes(symbols, first);
  return std::ranges::all_of(checks, [&](const Guard& guard) { return holds(guard, sizes); });
}

}  // namespace sprat::emit

#include "graph/symbols.h"

#include <algorithm>

#include "base/checked.h"

namespace sprat {
namespace {

// A longer sum is nested, and a longer product pinned.
constexpr size_t most_terms = 24;
constexpr size_t most_factors = 8;

bool is_modest(int64_t value) { return value >= -Expression::largest && value <= Expression::largest; }
bool comes_first(const Expression* a, const Expression* b) { return a->id < b->id; }

// None on overflow.
std::optional<int64_t> sum_of(const std::vector<Term>& terms) {
  int64_t sum = 0;
  for (const Term& term : terms) {
    int64_t product = term.coefficient;
    for (const Expression* factor : term.factors) {
      if (__builtin_mul_overflow(product, factor->value, &product)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return std::nullopt;
  }
  return sum;
}

// The terms that `divisor` divides go to the result, and the others stay.
std::vector<Term> take_multiples(std::vector<Term>& terms, const Term& divisor) {
  std::vector<Term> quotients;
  std::erase_if(terms, [&](const Term& term) {
    if (term.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(term.factors, divisor.factors, comes_first)) {
      return false;
    }
    Term& rest = quotients.emplace_back(Term{term.coefficient / divisor.coefficient, {}});
    std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(rest.factors), comes_first);
    return true;
  });
  return quotients;
}

}  // namespace

Expression* Symbols::intern(Key key, Expression made) {
  Expression*& place = known_[std::move(key)];
  if (place != nullptr) return place;
  made.symbols = this;
  made.id = expressions_.size() + 1;
  place = &expressions_.emplace_back(std::move(made));
  by_symbol_[place->last_symbol].push_back(place);
  return place;
}

Dim Symbols::add(int64_t value, bool open) {
  const size_t symbol = count();
  by_symbol_.emplace_back();
  open = open && value > 1 && is_modest(value);
  Expression* made = intern({0, static_cast<int64_t>(symbol)}, {.last_symbol = symbol,
                                                                .value = value,
                                                                .least = open ? 2 : value,
                                                                .most = open ? Expression::largest : value});
  return open ? Dim(0, made) : Dim(value);
}

Dim Symbols::add_count(int64_t value, bool open) {
  const Dim made = add(value, open);
  if (made.is_open()) {
    made.expression_->least = 0;
    made.expression_->from_count = true;
  }
  return made;
}

bool Symbols::bind(size_t symbol, int64_t value) {
  for (Expression* each : by_symbol_[symbol]) {
    std::optional<int64_t> next = value;
    if (each->quotient) {
      next = each->quotient->first.hint() / each->quotient->second.hint();
    } else if (each->minimum) {
      next = std::min(each->minimum->first.hint(), each->minimum->second.hint());
    } else if (!each->terms.empty()) {
      next = sum_of(each->terms);
    }
    if (!next || *next < each->least || *next > each->most || std::ranges::count(each->excluded, *next) != 0)
      return false;
    each->value = *next;
  }
  return true;
}

std::vector<Term> Symbols::terms_of(Dim dim) {
  std::vector<Term> terms;
  if (dim.is_open())
    terms =
        dim.expression_->terms.empty() ? std::vector<Term>{{1, {dim.expression_}}} : dim.expression_->terms;
  if (dim.offset_ != 0) terms.push_back({dim.offset_, {}});
  return terms;
}

std::optional<Dim> Symbols::from_terms(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    return std::ranges::lexicographical_compare(a.factors, b.factors, comes_first);
  });
  int64_t offset = 0;
  Expression made;
  for (Term& term : terms) {
    const bool repeats = !made.terms.empty() && made.terms.back().factors == term.factors;
    if (term.factors.empty() || repeats) {
      int64_t& total = repeats ? made.terms.back().coefficient : offset;
      if (__builtin_add_overflow(total, term.coefficient, &total)) return std::nullopt;
    } else {
      made.terms.push_back(std::move(term));
    }
  }
  std::erase_if(made.terms, [](const Term& term) { return term.coefficient == 0; });
  if (made.terms.empty()) return Dim(offset);
  const std::optional<int64_t> value = sum_of(made.terms);
  if (!value || !is_modest(*value) || !is_modest(offset) || made.terms.size() > most_terms)
    return std::nullopt;
  if (made.terms.size() == 1 && made.terms[0].coefficient == 1 && made.terms[0].factors.size() == 1)
    return Dim(offset, made.terms[0].factors[0]);

  made.value = *value;
  Key key = {1};
  for (const Term& term : made.terms) {
    if (term.factors.size() > most_factors || !is_modest(term.coefficient)) return std::nullopt;
    key.insert(key.end(), {term.coefficient, std::ssize(term.factors)});
    for (const Expression* factor : term.factors) {
      key.push_back(static_cast<int64_t>(factor->id));
      made.last_symbol = std::max(made.last_symbol, factor->last_symbol);
      made.from_count |= factor->from_count;
    }
  }
  return Dim(offset, intern(std::move(key), std::move(made)));
}

Dim Symbols::sum(Dim a, Dim b, int64_t sign) {
  if (is_modest(a.offset_) && is_modest(b.offset_)) {
    if (!b.is_open() && is_modest(a.offset_ + sign * b.offset_))
      return {a.offset_ + sign * b.offset_, a.expression_};
    std::vector<Term> terms = terms_of(a);
    for (Term& term : terms_of(b)) terms.push_back({sign * term.coefficient, std::move(term.factors)});
    if (const std::optional<Dim> result = owner(a, b).from_terms(std::move(terms))) return *result;
    // Too many terms, as when a detector joins its classes. Each side then counts as one.
    terms = {{a.offset_ + sign * b.offset_, {}}};
    if (a.is_open()) terms.push_back({1, {a.expression_}});
    if (b.is_open()) terms.push_back({sign, {b.expression_}});
    if (const std::optional<Dim> result = owner(a, b).from_terms(std::move(terms))) return *result;
  }
  return sign > 0 ? Dim(a.pinned()) + b.pinned() : Dim(a.pinned()) - b.pinned();
}

Dim Symbols::product(Dim a, Dim b) {
  Symbols& symbols = owner(a, b);
  const auto [known, fresh] = symbols.products_.try_emplace({a.identity(), b.identity()});
  if (!fresh) return known->second;
  std::vector<Term> terms;
  bool overflows = false;
  for (const Term& left : terms_of(a)) {
    for (const Term& right : terms_of(b)) {
      Term& term = terms.emplace_back();
      overflows |= __builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient);
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), comes_first);
    }
  }
  const std::optional<Dim> result = overflows ? std::nullopt : symbols.from_terms(std::move(terms));
  if (result) return known->second = *result;
  symbols.products_.erase(known);
  return checked_mul(a.pinned(), b.pinned());
}

std::optional<Dim> Symbols::exact_quotient(Dim a, Dim b) {
  if (b.hint() == 0 || !is_modest(a.offset_) || !is_modest(b.offset_) || a.hint() % b.hint() != 0)
    return std::nullopt;
  // Long division: each round cancels the dividend's highest term.
  const auto highest = [](const std::vector<Term>& terms) {
    return *std::ranges::max_element(terms, [](const Term& x, const Term& y) {
      if (x.factors.size() != y.factors.size()) return x.factors.size() < y.factors.size();
      return std::ranges::lexicographical_compare(y.factors, x.factors, comes_first);
    });
  };
  const Term divisor = highest(terms_of(b));
  Symbols& symbols = owner(a, b);
  Dim result;
  for (size_t round = 0; a.is_open() || a.offset_ != 0; ++round) {
    std::vector<Term> top = {highest(terms_of(a))};
    const std::optional<Dim> part = symbols.from_terms(take_multiples(top, divisor));
    if (!top.empty() || !part || round == most_terms) return std::nullopt;
    result += *part;
    a -= *part * b;
  }
  guard_unequal(b, 0);
  return result;
}

Dim Symbols::quotient(Dim a, Dim b) {
  if (const std::optional<Dim> exact = exact_quotient(a, b)) return *exact;
  if (!is_modest(a.offset_) || !is_modest(b.offset_) || a < 0 || b <= 0) return Dim(a.pinned()) / b.pinned();
  Symbols& symbols = owner(a, b);
  if (!b.is_open()) {
    // (6n + 7) / 3 is 2n + 7 / 3.
    std::vector<Term> rest = terms_of({0, a.expression_});
    const std::optional<Dim> whole = symbols.from_terms(take_multiples(rest, {b.offset_, {}}));
    if (whole && rest.empty()) return *whole + (a.offset_ / b.offset_ - (a.offset_ % b.offset_ < 0 ? 1 : 0));
  }
  return symbols.intern_pair(2, a, b, {.quotient = std::pair(a, b), .value = a.hint() / b.hint()});
}

Dim Symbols::minimum(Dim a, Dim b) {
  if (a.expression_ == b.expression_ || !is_modest(a.hint()) || !is_modest(b.hint())) return std::min(a, b);
  if (!a.is_open()) std::swap(a, b);
  if (!b.is_open() && b.offset_ >= max_elements && a <= max_elements) return a;
  if (!b.is_open() && b.offset_ <= 0 && a >= 0) return b;
  return owner(a, b).intern_pair(3, a, b,
                                 {.minimum = std::pair(a, b), .value = std::min(a.hint(), b.hint())});
}

Dim Symbols::intern_pair(int64_t kind, Dim a, Dim b, Expression made) {
  Key key = {kind};
  for (const Dim operand : {a, b}) {
    key.insert(key.end(), {operand.offset_, static_cast<int64_t>(operand.identity().second)});
    if (!operand.is_open()) continue;
    made.last_symbol = std::max(made.last_symbol, operand.expression_->last_symbol);
    made.from_count |= operand.expression_->from_count;
  }
  return {0, intern(std::move(key), std::move(made))};
}

// The expression of a - b or, if only b is open, of b.
Dim Symbols::difference(Dim a, Dim b) {
  if (!a.is_open() || !b.is_open()) return {0, (a.is_open() ? a : b).expression_};
  return Dim(0, a.expression_) - Dim(0, b.expression_);
}

void Symbols::guard_difference(Dim a, Dim b, std::optional<int64_t> least, std::optional<int64_t> most) {
  if ((!a.is_open() && !b.is_open()) || owner(a, b).frozen_) return;
  Expression* guarded = difference(a, b).expression_;
  if (guarded == nullptr) return;
  // A fixed side beyond this compares alike with every open one.
  const auto near = [](int64_t offset) {
    return std::clamp(offset, -4 * Expression::largest, 4 * Expression::largest);
  };
  const int64_t shift = near(b.offset_) - near(a.offset_);
  if (a.is_open()) {
    if (least) guarded->least = std::max(guarded->least, *least + shift);
    if (most) guarded->most = std::min(guarded->most, *most + shift);
  } else {
    if (most) guarded->least = std::max(guarded->least, -(*most + shift));
    if (least) guarded->most = std::min(guarded->most, -(*least + shift));
  }
  // Pinning 384n pins n.
  if (guarded->least == guarded->most && guarded->terms.size() == 1 &&
      guarded->terms[0].factors.size() == 1) {
    Expression& factor = *guarded->terms[0].factors[0];
    factor.least = factor.most = factor.value;
  }
}

void Symbols::guard_unequal(Dim a, Dim b) {
  if (!a.is_open()) std::swap(a, b);
  if (!a.is_open() || owner(a, b).frozen_) return;
  Expression* guarded = difference(a, b).expression_;
  int64_t value = 0;
  if (guarded == nullptr || __builtin_sub_overflow(b.offset_, a.offset_, &value)) return;
  if (value >= guarded->least && value <= guarded->most && std::ranges::count(guarded->excluded, value) == 0)
    guarded->excluded.push_back(value);
}

}  // namespace sprat

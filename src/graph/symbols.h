// The symbols of one graph, every expression over them, and the guards on those.
//
// An expression is a symbol, a quotient, a minimum, or a sum of products of those. Short sums are kept in one
// normal form, so n * 12 * 32 / 384 is n again. A guard is a range, less some values, that an expression must
// lie in.
#pragma once

#include <deque>
#include <map>

#include "graph/dim.h"

namespace sprat {

struct Term {
  int64_t coefficient;
  std::vector<Expression*> factors;  // By id.
};

struct Expression {
  // Values stay this small, so that an offset or a difference cannot overflow.
  static constexpr int64_t largest = int64_t{1} << 59;

  Symbols* symbols = nullptr;
  size_t id = 0;           // From 1.
  size_t last_symbol = 0;  // The latest that it depends on.
  std::vector<Term> terms;
  std::optional<std::pair<Dim, Dim>>
      quotient;  // Dividend and divisor, which guards keep from being negative.
  std::optional<std::pair<Dim, Dim>> minimum;
  bool from_count = false;

  int64_t value = 0;
  int64_t least = -largest;
  int64_t most = largest;
  std::vector<int64_t> excluded;
};

class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  // The next symbol. Sizes of 0 and 1 are never open: so much depends on them that each gets its own graph.
  Dim add(int64_t value, bool open);
  // The same for a count (`Dim::is_count`), which may then be bound to those sizes too.
  Dim add_count(int64_t value, bool open);
  size_t count() const { return by_symbol_.size(); }
  int64_t value(size_t symbol) const { return by_symbol_[symbol][0]->value; }
  // Whether the guards leave it only one value.
  bool is_pinned(size_t symbol) const { return by_symbol_[symbol][0]->least == by_symbol_[symbol][0]->most; }
  // In order of `id`, which `Dim::identity` gives. Each depends only on earlier ones.
  const std::deque<Expression>& expressions() const { return expressions_; }

  // Ends the recording of guards. What reads a size afterwards must read it again for each binding.
  void freeze() { frozen_ = true; }
  // Gives a symbol a new value; those before it must have theirs. Returns whether the guards hold so far.
  bool bind(size_t symbol, int64_t value);

  // For Dim. At least one operand is open.
  static Dim sum(Dim a, Dim b, int64_t sign);
  static Dim product(Dim a, Dim b);
  static Dim quotient(Dim a, Dim b);
  static Dim minimum(Dim a, Dim b);
  static std::optional<Dim> exact_quotient(Dim a, Dim b);
  // Guards that a - b is within these bounds, or that it is not zero.
  static void guard_difference(Dim a, Dim b, std::optional<int64_t> least, std::optional<int64_t> most);
  static void guard_unequal(Dim a, Dim b);

 private:
  using Key = std::vector<int64_t>;

  static Symbols& owner(Dim a, Dim b) { return *(a.is_open() ? a : b).expression_->symbols; }
  static std::vector<Term> terms_of(Dim dim);
  static Dim difference(Dim a, Dim b);
  // None if it would be too long or too large.
  std::optional<Dim> from_terms(std::vector<Term> terms);
  // Interns a quotient or a minimum. `kind` tells them apart.
  Dim intern_pair(int64_t kind, Dim a, Dim b, Expression made);
  Expression* intern(Key key, Expression made);

  std::deque<Expression> expressions_;
  std::vector<std::vector<Expression*>> by_symbol_;  // By `last_symbol`, the symbol itself first.
  std::map<Key, Expression*> known_;
  std::map<std::pair<std::pair<int64_t, size_t>, std::pair<int64_t, size_t>>, Dim> products_;
  bool frozen_ = false;
};

}  // namespace sprat

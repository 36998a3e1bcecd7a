// A graph's dimensions at other values of its symbols, whatever its guards say.
#pragma once

#include <algorithm>

#include "graph/graph.h"

namespace sprat::emit {

// Whether two sizes are equal whatever the symbols are. Unlike `==`, it records no guard.
inline bool same(Dim a, Dim b) { return a.settled().identity() == b.settled().identity(); }
inline bool same(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return same(x, y); });
}

// A file that plans its memory needs these. They hold for every size from 1 to the symbols' own bounds.
class UpperBounds {
 public:
  UpperBounds(const Symbols& symbols, std::span<const int64_t> bounds) : symbols_(symbols), bounds_(bounds) {}
  Shape operator()(const Dims& dims) const;

 private:
  struct Span {
    double least;
    double most;
  };
  Span span_of(Dim dim) const;
  Span span_of(const Expression& each) const;

  const Symbols& symbols_;
  std::span<const int64_t> bounds_;
  mutable std::vector<Span> spans_ = {{0, 0}};  // By id, of the expressions that there have been so far.
};

// It computes as a written file does.
class Valuation {
 public:
  Valuation(const Symbols& symbols, std::span<const int64_t> values);

  int64_t of(size_t expression) const { return values_[expression]; }
  int64_t operator()(Dim dim) const;
  Shape operator()(const Dims& dims) const;
  int64_t elements(Value value) const;

 private:
  std::vector<int64_t> values_ = {0};  // By id.
};

// The name of a layer whose work differs between two imported graphs of one model, where `fixed` was traced
// at `sizes`. Moves that vanish at some sizes, such as the transpose of one row, make no difference.
std::optional<std::string> first_difference(Graph& open, const Valuation& sizes, Graph& fixed);

}  // namespace sprat::emit

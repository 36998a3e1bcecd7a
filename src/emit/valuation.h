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

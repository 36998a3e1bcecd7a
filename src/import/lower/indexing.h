// Indexing by NumPy's rules.
#pragma once

#include "graph/graph.h"

namespace sprat::lower {

// A slice's start or end, which counts from the back if it is negative, brought within the axis.
Dim slice_bound(Dim at, Dim size);

// The elements that are not zero: their row-major positions, and their coordinates as [count, rank].
Value nonzero_positions(Value x);
Value nonzero_rows(Value x);

// x[indices], and a copy of x with that part written or added to. An index is integers, a mask, or none for
// a whole axis.
Value read_at(Value x, const std::vector<Value>& indices);
Value write_at(Value x, const std::vector<Value>& indices, Value values, bool accumulate);

}  // namespace sprat::lower

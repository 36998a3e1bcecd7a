// Indexing by NumPy's rules.
#pragma once

#include "ops/elementwise.h"

namespace sprat::lower {

// A slice's start or end, which counts from the back if it is negative, brought within the axis.
Dim slice_bound(Dim at, Dim size);

// How many elements of a boolean mask are true. A program stops to look at that.
Dim count_of(Value mask);
// The elements that are not zero: their row-major positions, and their coordinates as [count, rank].
Value nonzero_positions(Value x);
Value nonzero_rows(Value x);

// x[indices], and a copy of x with that part written, or combined with the values by `reduction`. An index
// is integers, a mask, or none for a whole axis.
Value read_at(Value x, const std::vector<Value>& indices);
Value write_at(Value x, const std::vector<Value>& indices, Value values, bool accumulate,
               Binary reduction = Binary::add);

// `consecutive` merges only equal neighbours.
enum class DistinctOrder { sorted, first_seen, consecutive };

struct Distinct {
  Value values;
  Value first;    // For each of the values, its first place along the axis.
  Value inverse;  // For each place, which of the values it holds.
  Value counts;
};

// NumPy's `unique` of the slices along an axis. No NaN equals another.
Distinct distinct(Value x, int64_t axis, DistinctOrder order);

}  // namespace sprat::lower

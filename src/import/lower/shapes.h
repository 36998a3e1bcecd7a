// Arithmetic on dtypes and shapes that every format needs.
#pragma once

#include "graph/dim.h"

namespace sprat::lower {

// What a function of real numbers returns for this dtype.
constexpr DType at_least_float(DType dtype) { return is_float(dtype) ? dtype : DType::float32; }
// What a dtype is computed in, so that a composition rounds to half precision only once.
constexpr DType widened(DType dtype) { return dtype < DType::float64 ? DType::float32 : dtype; }

// The dimensions from `first` up to, not including, `last`.
Shape part_of(const Shape& shape, int64_t first, int64_t last);
Dims part_of(const Dims& shape, int64_t first, int64_t last);
Shape joined(const Shape& front, const Shape& back);
Dims joined(Dims front, const Dims& back);
// With the dimensions from `first` up to `last` replaced.
Shape spliced(const Shape& shape, int64_t first, int64_t last, const Shape& dims);
Dims spliced(const Dims& shape, int64_t first, int64_t last, const Dims& dims);

}  // namespace sprat::lower

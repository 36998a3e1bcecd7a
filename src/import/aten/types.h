// PyTorch's conventions for dtypes, axes and shapes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/dim.h"
#include "graph/tensor_type.h"

namespace sprat::aten {

// From the number of a `c10::ScalarType`. Nothing if sprat has no such dtype.
std::optional<DType> dtype_of_scalar_type(int64_t scalar_type);
DType checked_dtype(int64_t scalar_type);
std::string name_of_scalar_type(int64_t scalar_type);

// `torch.promote_types`.
DType promote(DType a, DType b);
// What a function of real numbers returns for this dtype.
constexpr DType at_least_float(DType dtype) { return is_float(dtype) ? dtype : DType::float32; }
// What a dtype is computed in, so that a composition rounds to half precision only once.
constexpr DType widened(DType dtype) { return dtype < DType::float64 ? DType::float32 : dtype; }

// Counts a negative axis from the end. A scalar has the axes 0 and -1.
int64_t wrap_axis(int64_t axis, int rank);
// These three fail for numbers that their result cannot hold.
Shape shape_from(const std::vector<int64_t>& dims);
Dims dims_from(const std::vector<Dim>& dims);
Quant checked_quant(double scale, int64_t zero_point);
// `requested`, with a dimension of -1 worked out so that it has as many elements as `source`.
Dims inferred_shape(Dims requested, const Dims& source);
// The dimensions from `first` up to, not including, `last`.
Shape part_of(const Shape& shape, int64_t first, int64_t last);
Dims part_of(const Dims& shape, int64_t first, int64_t last);
Shape joined(const Shape& front, const Shape& back);
Dims joined(Dims front, const Dims& back);
// With the dimensions from `first` up to `last` replaced.
Shape spliced(const Shape& shape, int64_t first, int64_t last, const Shape& dims);
Dims spliced(const Dims& shape, int64_t first, int64_t last, const Dims& dims);

}  // namespace sprat::aten

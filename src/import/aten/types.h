// PyTorch's conventions for dtypes, axes and shapes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/tensor_type.h"
#include "import/lower/shapes.h"

namespace sprat::aten {

using namespace lower;

// From the number of a `c10::ScalarType`. Nothing if sprat has no such dtype.
std::optional<DType> dtype_of_scalar_type(int64_t scalar_type);
DType checked_dtype(int64_t scalar_type);
std::string name_of_scalar_type(int64_t scalar_type);

// `torch.promote_types`.
DType promote(DType a, DType b);

// Counts a negative axis from the end. A scalar has the axes 0 and -1.
int64_t wrap_axis(int64_t axis, int rank);
// These three fail for numbers that their result cannot hold.
Shape shape_from(const std::vector<int64_t>& dims);
Dims dims_from(const std::vector<Dim>& dims);
Quant checked_quant(double scale, int64_t zero_point);
// `requested`, with a dimension of -1 worked out so that it has as many elements as `source`.
Dims inferred_shape(Dims requested, const Dims& source);

}  // namespace sprat::aten

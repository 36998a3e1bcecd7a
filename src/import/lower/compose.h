// Short spellings for the lowerings, so that a composition reads like its formula.
#pragma once

#include "base/checked.h"
#include "import/lower/shapes.h"
#include "ops/ops.h"

namespace sprat::lower {

// Both sides have one dtype; a number takes the tensor's.
inline Value operator+(Value a, Value b) { return ops::binary(Binary::add, a, b); }
inline Value operator-(Value a, Value b) { return ops::binary(Binary::subtract, a, b); }
inline Value operator*(Value a, Value b) { return ops::binary(Binary::multiply, a, b); }
inline Value operator/(Value a, Value b) { return ops::binary(Binary::divide, a, b); }
inline Value operator&(Value a, Value b) { return ops::binary(Binary::bitwise_and, a, b); }
inline Value operator|(Value a, Value b) { return ops::binary(Binary::bitwise_or, a, b); }
inline Value operator~(Value mask) { return ops::unary(Unary::logical_not, mask); }

template <class T>
concept Number = std::is_arithmetic_v<T>;

inline Value number_like(Value like, Number auto number) {
  return ops::full(like.graph(), {like.dtype(), filled_shape(like.rank(), 1)}, number);
}
inline Value operator+(Value a, Number auto b) { return b == 0 ? a : a + number_like(a, b); }
inline Value operator-(Value a, Number auto b) { return b == 0 ? a : a - number_like(a, b); }
inline Value operator*(Value a, Number auto b) { return b == 1 ? a : a * number_like(a, b); }
inline Value operator/(Value a, Number auto b) { return b == 1 ? a : a / number_like(a, b); }
// A size as a number of the tensor's dtype.
inline Value size_like(Value like, Dim size) {
  return ops::cast(ops::size(like.graph(), size), like.dtype());
}
inline Value operator-(Number auto a, Value b) { return number_like(b, a) - b; }

inline Value flattened(Value x) { return ops::reshape(x, {x.elements()}); }
inline Value widen(Value x) { return ops::cast(x, widened(x.dtype())); }
// In float32 or float64.
inline Value as_real(Value x) { return ops::cast(x, widened(at_least_float(x.dtype()))); }
inline Value with_new_axis(Value x, int64_t axis) {
  return ops::reshape(x, spliced(x.dims(), axis, axis, {1}));
}
inline Value reversed_along(Value x, int64_t axis) {
  return ops::slice_axis(x, axis, x.dims()[axis] - 1, x.dims()[axis], -1);
}
inline Value without_axis(Value x, int64_t axis) {
  return ops::reshape(x, spliced(x.dims(), axis, axis + 1, {}));
}
// A vector that broadcasts along `axis` of a tensor of rank `rank`.
inline Value along_axis(Value vector, int64_t axis, int rank) {
  require(axis < rank, "axis {} does not exist in a tensor of {} dimensions", axis, rank);
  return ops::reshape(vector, with_dim(filled_shape(rank, 1), axis, vector.elements()));
}
inline Value channels_last(Value x) { return ops::transpose(x, {0, 2, 3, 1}); }
inline Value channels_first(Value x) { return ops::transpose(x, {0, 3, 1, 2}); }

// Whole numbers as an integer dtype, clamped to its range.
inline Value saturated(Value x, DType dtype) {
  const CodeRange range = code_range(dtype);
  return ops::cast(ops::clamp(x, {static_cast<double>(range.min), static_cast<double>(range.max)}), dtype);
}

}  // namespace sprat::lower

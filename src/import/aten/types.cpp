#include "import/aten/types.h"

#include <algorithm>

#include "base/checked.h"

namespace sprat::aten {

std::optional<DType> dtype_of_scalar_type(int64_t scalar_type) {
  using enum DType;
  // 12 to 14 are the eager quantized types, and 22 is `bits16`.
  constexpr std::pair<int64_t, DType> known[] = {
      {0, uint8},     {1, int8},    {2, int16},    {3, int32},   {4, int64},  {5, float16},
      {6, float32},   {7, float64}, {11, boolean}, {12, int8},   {13, uint8}, {14, int32},
      {15, bfloat16}, {22, uint16}, {27, uint16},  {28, uint32}, {29, uint64}};
  for (const auto& [number, dtype] : known) {
    if (number == scalar_type) return dtype;
  }
  return {};
}

DType checked_dtype(int64_t scalar_type) {
  const std::optional<DType> dtype = dtype_of_scalar_type(scalar_type);
  if (!dtype) fail(Code::unsupported, "{} tensors are not supported", name_of_scalar_type(scalar_type));
  return *dtype;
}

std::string name_of_scalar_type(int64_t scalar_type) {
  if (const std::optional<DType> dtype = dtype_of_scalar_type(scalar_type)) return name_of(*dtype);
  if (scalar_type >= 8 && scalar_type <= 10) return fmt::format("complex{}", 32 << (scalar_type - 8));
  if (scalar_type >= 23 && scalar_type <= 26) return "float8";
  return fmt::format("scalar type {}", scalar_type);
}

DType promote(DType a, DType b) {
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (is_float(a)) return bit_width(a) == bit_width(b) ? DType::float32 : bit_width(a) > bit_width(b) ? a : b;
  if (bit_width(a) != bit_width(b)) return bit_width(a) > bit_width(b) ? a : b;
  // One is signed and the other is not.
  return bit_width(a) == 8 ? DType::int16 : bit_width(a) == 16 ? DType::int32 : DType::int64;
}

int64_t wrap_axis(int64_t axis, int rank) {
  const int64_t axes = std::max(rank, 1);
  require(axis >= -axes && axis < axes, "axis {} does not exist in a tensor of {} dimensions", axis, rank);
  return axis < 0 ? axis + axes : axis;
}

Dims dims_from(const std::vector<Dim>& dims) {
  if (dims.size() > Shape::max_rank)
    fail(Code::limit_exceeded, "{} dimensions are more than sprat's limit of {}", dims.size(),
         Shape::max_rank);
  return Dims(dims);
}

Shape shape_from(const std::vector<int64_t>& dims) { return dims_from({dims.begin(), dims.end()}).pinned(); }

Quant checked_quant(double scale, int64_t zero_point) {
  require(scale > 0 && scale <= std::numeric_limits<float>::max() && zero_point >= INT32_MIN &&
              zero_point <= INT32_MAX,
          "scale {} and zero point {} describe no quantization", scale, zero_point);
  return {static_cast<float>(scale), static_cast<int32_t>(zero_point)};
}

Dims inferred_shape(Dims requested, const Dims& source) {
  Dim* open = std::find(requested.begin(), requested.end(), -1);
  if (open == requested.end()) return requested;
  *open = 1;
  checked_elements(requested.hint());
  const Dim others = requested.elements();
  *open = -1;
  const Dim size = others == 0 ? 0 : source.elements() / others;
  require(size * others == source.elements(), "shape {} cannot be reshaped to {}", source, requested);
  *open = size;
  return requested;
}

}  // namespace sprat::aten

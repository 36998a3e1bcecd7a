#pragma once

#include "sprat/types.h"

namespace sprat {

// real = (code - zero_point) * scale. A scale of zero means plain numbers. Weights with several scales keep
// them in an operand of their own.
struct Quant {
  float scale = 0;
  int32_t zero_point = 0;

  constexpr explicit operator bool() const { return scale != 0; }
  constexpr bool operator==(const Quant&) const = default;
};

// Every tensor is dense and row-major.
struct TensorType {
  DType dtype = DType::float32;
  Shape shape = {};
  Quant quant = {};

  constexpr int64_t elements() const { return shape.elements(); }
  constexpr size_t bytes() const { return byte_size(dtype, elements()); }
  constexpr TensorType with_shape(const Shape& other) const { return {dtype, other, quant}; }
  constexpr bool operator==(const TensorType&) const = default;
};

struct CodeRange {
  int32_t min;
  int32_t max;
};

// The codes that a quantized tensor of this type can hold.
constexpr CodeRange code_range(DType dtype) {
  switch (dtype) {
    case DType::uint4:
      return {0, 15};
    case DType::int8:
      return {INT8_MIN, INT8_MAX};
    case DType::uint8:
      return {0, UINT8_MAX};
    case DType::int16:
      return {INT16_MIN, INT16_MAX};
    case DType::uint16:
      return {0, UINT16_MAX};
    default:
      return {INT32_MIN, INT32_MAX};
  }
}

}  // namespace sprat

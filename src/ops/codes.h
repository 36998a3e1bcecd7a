// Arithmetic on 8-bit codes. Every CPU gives the same bits.
#pragma once

#include "ops/elementwise.h"

namespace sprat {

// CMSIS-NN's form of a real factor: multiplier * 2^(shift - 31).
struct Q31 {
  int64_t multiplier = 0;
  int64_t shift = 0;
};

// With Rounding::q31 only the Quants' zero points count, and these factors stand for the scales. `add` and
// `subtract` shift each operand left by 20 and apply its factor; then, as for `multiply`, `result` applies.
struct QuantizedBinaryAttrs {
  Binary kind = Binary::add;  // add, subtract or multiply.
  Bounds bounds = {};
  Rounding rounding = Rounding::half_even;
  Q31 a = {};
  Q31 b = {};
  Q31 result = {};
};

// XNNPACK's sum of codes: clamp(((bias + a * a_multiplier + b * b_multiplier) >> shift) + result zero point).
// `bias` holds the operands' zero points and the rounding term. Nothing overflows 32 bits.
struct AddParams {
  int32_t a_multiplier;
  int32_t b_multiplier;  // Negative to subtract.
  int32_t bias;
  int32_t shift;
};
AddParams quantized_add_params(const Quant& a, const Quant& b, const Quant& result, bool subtract);
// Whether the ratios of the scales are within that formula's reach.
bool can_add_codes(const Quant& a, const Quant& b, const Quant& result);

// XNNPACK's product is clamp(round_half_even(float((a - a zero) * (b - b zero)) * this) + result zero point).
inline float quantized_multiply_scale(const Quant& a, const Quant& b, const Quant& result) {
  return (a.scale * b.scale) / result.scale;
}

constexpr bool is_8_bit(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
// Whether a tensor holds 8-bit codes with a Quant.
constexpr bool holds_codes(const TensorType& type) { return is_8_bit(type.dtype) && type.quant; }
inline bool holds_codes(Value x) { return is_8_bit(x.dtype()) && x.quant(); }
// The type that `flip_sign` gives.
OpenType flipped(const OpenType& type);

namespace ops {

extern const Op quantized_binary_op;
extern const Op table_op;
extern const Op flip_sign_op;

// a, b and the result are codes of one dtype. They broadcast as in `binary`. A sum beyond the reach of
// XNNPACK's formula is computed in float.
Value quantized_binary(Value a, Value b, const Quant& result, const QuantizedBinaryAttrs& attrs);

// entries[the byte that x stores]. x is int8 or uint8; `entries` is a constant [256] of 8-bit integers or
// float32, whose dtype and Quant the result takes.
Value table(Value x, Value entries);
// The constant [256] of `like`'s dtype and Quant whose element i is stored as byte i. Elementwise operators
// on it give the entries of their table.
Value every_code(Value like);
// Tables. The first is XNNPACK's Convert between codes of one dtype, whose ratio has 8 fraction bits.
Value requantize(Value x, const Quant& result);
Value clamp_codes(Value x, const Bounds& bounds);

// int8 to uint8 or back, by flipping the top bit. A zero point moves by 128, so real values stay.
Value flip_sign(Value x);

}  // namespace ops
}  // namespace sprat

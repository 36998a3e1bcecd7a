// Between real numbers and codes.
#pragma once

#include "graph/graph.h"

namespace sprat {

// ExecuTorch multiplies by 1 / scale, and ONNX divides by the scale. So does TFLite Micro, which alone rounds
// halves away from zero.
enum class Scaling : int64_t { reciprocal, divide, divide_away };

// code = clamp(round_half_even(x scaled in float32) + zero point, min, max). NaN gives `min`. A node's range
// lies within its dtype's.
struct QuantizeAttrs {
  int64_t min = INT32_MIN;
  int64_t max = INT32_MAX;
  Scaling scaling = Scaling::reciprocal;
};

// ExecuTorch's `choose_qparams` for one range of codes.
struct ChooseQuantAttrs {
  int64_t min = INT8_MIN;
  int64_t max = INT8_MAX;
  int64_t zero_point = 0;  // Which of the two results the node yields.
};

struct ChosenQuant {
  Value scales;       // float32.
  Value zero_points;  // int32.
};

namespace ops {

extern const Op quantize_op;
extern const Op dequantize_op;
extern const Op quantize_axis_op;  // QuantizeAttrs.
extern const Op dequantize_axis_op;
extern const Op choose_quant_op;

// x is float32. The result is an integer type of up to 32 bits, with `quant`.
Value quantize(Value x, DType dtype, const Quant& quant, QuantizeAttrs attrs = {});
// float32 (code - zero point) * scale, by x's Quant. Give plain integers one with `retag`.
Value dequantize(Value x);

// With several scales, or ones that are not known yet. `scales` (float32) and `zero_points` (any integer
// type, or none) share a shape of x's rank, in which each dimension divides x's: a pair serves a block of x.
// So for weights [O, I], [O, 1] is per channel and [O, I / 32] is grouped; [..., 1] is per token. Codes are
// plain integers, uint4 too. The node's operands are x, scales, and int32 zero points unless there are none.
Value quantize_axis(Value x, Value scales, Value zero_points, DType dtype, QuantizeAttrs attrs = {});
Value dequantize_axis(Value x, Value scales, Value zero_points);

// One pair for each row of float32 x: both results are [..., 1]. For one pair in all, reshape x to a row.
ChosenQuant choose_quant(Value x, int64_t min, int64_t max);

}  // namespace ops
}  // namespace sprat

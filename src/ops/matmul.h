// Products of two run-time matrices, and linear layers that quantize their input as they run.
#pragma once

#include "ops/window.h"

namespace sprat {

struct MatmulAttrs {
  int64_t transposed_b = 0;
};

struct DynamicLinearAttrs {
  Bounds bounds = {};
  // Each group of a row has a scale of its own, its largest magnitude over 127, and no zero point.
  int64_t by_groups = 0;
};

// How XNNPACK stores one row as int8: code = clamp(round_half_even(x * multiplier) + zero_point), and the
// row's scale is 1 / multiplier.
struct RowQuant {
  float multiplier;
  int32_t zero_point;
};
RowQuant choose_row_quant(float lowest, float highest);

namespace ops {

extern const Op matmul_op;
extern const Op dynamic_linear_op;
extern const Op dynamic_round_op;

// [..., M, K] by [..., K, N], or by [..., N, K] if `transposed_b`. Both have rank 2 or more and one dtype,
// which is the result's; leading axes broadcast. Integers wrap. The node's operands have equal ranks.
Value matmul(Value a, Value b, bool transposed_b = false);

// x is float32 [..., C], and each row is quantized by `choose_row_quant`. Weights are [outputs, C]: int8, or
// dense uint4 with zero point 8. `scales` is float32 [outputs, groups]; each group is summed in integers and
// scaled in float. `bias` is float32 [outputs], or none for zeros. The operands are x, weights, bias, scales.
// A pass may add two float32 scalars, and the codes are then uint8 round(x / the first) + the second.
Value dynamic_linear(Value x, Value weights, Value scales, Value bias, const Bounds& bounds = {});
// A linear layer with the weights (codes - zero_points) * scales. Codes are uint4 [outputs, C], and the
// others [outputs, groups]; no zero points stand for 8. With `may_round`, x may be rounded `by_groups`.
Value nibble_linear(Value x, Value codes, Value scales, Value zero_points, Value bias, bool may_round);
// What such a layer gives beyond one whose zero points are all 8.
Value zero_point_terms(Value x, Value scales, Value zero_points);
// The scales of a `dynamic_linear` node as small as the file has them: bfloat16, or else float32.
Value stored_scales(Value layer);

// Quantizes each row of float32 x by `choose_row_quant`, and dequantizes it. A float layer after it gives
// what a dynamically quantized one would.
Value dynamic_round(Value x);

}  // namespace ops
}  // namespace sprat

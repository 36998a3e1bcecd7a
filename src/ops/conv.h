// Convolution and linear layers with their output stage, in float or in integers.
//
// Operands: input, weights, bias, and for integer layers, scales. An absent bias is stored as zeros.
//   float    x, weights, bias and the result share one dtype. The node is float32 or float64, between casts
//            if need be.
//   integer  x holds 8-bit codes with a Quant. Weights are int8 or int16 with no zero point (subtract it
//            first); bias is int32. sum = bias + the products of (x - zero point) and weights, modulo 2^32.
//            `scales` is float32, one for each output or one for all: the weights' real step. With
//            step = x scale * scale, the result is
//              8-bit codes  clamp(round_half_even(float(sum) * (step / result scale)) + zero point)
//              float32      clamp(float(sum) * step)
//              int32        the sum
//            With Rounding::q31, `scales` is int32 [outputs, 2] instead: CMSIS-NN's multiplier and shift.
#pragma once

#include "ops/window.h"

namespace sprat {

struct ConvAttrs {
  Window rows = {};  // `size` is set from the weights.
  Window columns = {};
  int64_t groups = 1;
  Bounds bounds = {};
  Rounding rounding = Rounding::half_even;
};

// The weights of a layer, and what its result is stored as.
struct Layer {
  Value weights = {};
  Value bias = {};                      // May be none.
  Value scales = {};                    // None for a float layer.
  DType result_dtype = DType::float32;  // Only an integer layer reads these two.
  Quant result_quant = {};
};

namespace ops {

extern const Op conv_op;
extern const Op linear_op;  // Has ConvAttrs too, with 1x1 windows.

// x is [N, H, W, C]; weights are [outputs, height, width, C / groups], also for a depthwise layer.
Value conv(Value x, const Layer& layer, ConvAttrs attrs);
// x is [..., C]; weights are [outputs, C].
Value linear(Value x, const Layer& layer, const Bounds& bounds = {}, Rounding rounding = Rounding::half_even);

// The gradient of a convolution, as a composition of stride-1 convolutions and layout operators. Weights
// are [outputs, height, width, C / groups], not flipped. The windows' padding is cut from the result, and
// the extra rows and columns (PyTorch's `output_padding`) are added at its end.
Value conv_transpose(Value x, const Layer& layer, ConvAttrs attrs, int64_t extra_rows = 0,
                     int64_t extra_columns = 0);

// The operands and result type of a conv or linear node, to build a variant of it.
Layer layer_of(Value node);

}  // namespace ops
}  // namespace sprat

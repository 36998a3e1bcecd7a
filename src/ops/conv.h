// Convolution and linear layers with their output stage, in float or in integers.
//
// Operands: input, weights, bias, and for integer layers, scales. An absent bias is stored as zeros.
//   float    x, weights, bias and the result share one float type.
//   integer  x holds 8-bit codes with a Quant. Weights are int8 or int16 with no zero point (subtract it
//   first);
//            bias is int32. sum = bias + the products of (x - zero point) and weights, modulo 2^32.
//            `scales` is float32, one for each output or one for all: the weights' real step. The result is
//              8-bit codes  clamp(round_half_even(float(sum) * ((x scale * scale) / result scale)) + zero
//              point) float32      clamp(float(sum) * (x scale * scale)) int32        the sum
//            With Rounding::q31, `scales` is int32 [outputs, 2] instead: CMSIS-NN's multiplier and shift.
#pragma once

#include <limits>

#include "graph/graph.h"

namespace sprat {

// A fused activation, in real units.
struct Bounds {
  Real min = -std::numeric_limits<double>::infinity();
  Real max = std::numeric_limits<double>::infinity();
};

// The bounds as codes of a quantized type: round_half_even(clamp(bound / scale + zero point)).
CodeRange code_bounds(const Bounds& bounds, const TensorType& type);

// How a window slides along one spatial axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  constexpr int64_t span() const { return (size - 1) * dilation + 1; }
};

enum class Rounding : int64_t { half_even, q31 };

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

}  // namespace ops
}  // namespace sprat

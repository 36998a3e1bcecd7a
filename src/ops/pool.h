// Pooling and resizing of [N, H, W, C] images.
#pragma once

#include "ops/window.h"

namespace sprat {

struct PoolAttrs {
  Window rows = {};
  Window columns = {};
  // As in PyTorch: a last window may overhang the padding, if it starts inside the input or the padding
  // before it. Max pools store this as more padding, so their nodes have 0.
  int64_t ceil_mode = 0;
  int64_t count_padding = 0;  // Whether an average's divisor counts padding. It never counts the overhang.
  int64_t divisor = 0;        // If not 0, an average divides by this instead.
  Bounds bounds = {};
  Rounding rounding = Rounding::half_even;  // Of an average of codes.
};

enum class Interpolation : int64_t { nearest, bilinear };

// Where output position `i` lies in the input. `step` is the input's size over the output's.
enum class Coordinates : int64_t {
  asymmetric,     // i * step: PyTorch's `nearest`.
  half_pixel,     // (i + 0.5) * step - 0.5, and for nearest (i + 0.5) * step: PyTorch's `nearest-exact`.
  align_corners,  // i * (input - 1) / (output - 1).
};

struct ResizeAttrs {
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::asymmetric;
  // One over the scale factor, where the model gives one; 0 means the ratio of the sizes. Along an axis of
  // fixed sizes a node has the step that applies, also for `align_corners`.
  Real row_step = 0;
  Real column_step = 0;
};

// The step that applies between these sizes, given one of the two in `attrs`.
float resize_step(const ResizeAttrs& attrs, Real given, int64_t from, int64_t to);

// The two inputs that an output position blends: (1 - weight) * x[first] + weight * x[second]. Nearest
// rounds the position down, and has weight 0.
struct ResizeTap {
  int64_t first;
  int64_t second;
  float weight;
};
ResizeTap resize_tap(const ResizeAttrs& attrs, float step, int64_t output, int64_t input_size);

namespace ops {

extern const Op max_pool_op;
extern const Op max_pool_indices_op;
extern const Op avg_pool_op;
extern const Op resize_op;

// Any dtype; codes keep their Quant. Padding never wins, and NaN always does.
Value max_pool(Value x, const PoolAttrs& attrs);
// int64 `row * W + column` of each window's first maximum.
Value max_pool_indices(Value x, const PoolAttrs& attrs);
// Plain integers divide towards zero. Codes keep their Quant, and padding stands for real 0; they give
// round_half_even(sum of (code - zero point) / divisor) + zero point, and with Rounding::q31, as CMSIS-NN
// does, the sum of the codes over the divisor, rounded half away from zero.
Value avg_pool(Value x, const PoolAttrs& attrs);

// Any dtype; codes keep their Quant. Bilinear rounds integers to the nearest.
Value resize(Value x, Dim height, Dim width, ResizeAttrs attrs);

}  // namespace ops
}  // namespace sprat

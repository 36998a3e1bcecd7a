// Reading images at positions that come from data.
#pragma once

#include "import/lower/layers.h"

namespace sprat::lower {

// In the order of PyTorch's numbers for them.
enum class Sampling : int64_t { bilinear, nearest, bicubic };
enum class Outside : int64_t { zeros, border, reflection };

// x is [N, C, H, W], and the grid [N, rows, columns, 2]: a column and a row, each from -1 to 1.
Value sample_grid(Value x, Value grid, Sampling mode, Outside outside, bool align_corners);

// A convolution whose taps are moved, and blend the pixels around them. Outside the image lie zeros.
// `offsets` is [N, offset groups * taps * axes, result...], in pixels. `mask` weighs each tap, and is
// [N, offset groups * taps, result...]. It and `bias` may be none.
Value deform_convolve(Value x, Value weights, Value offsets, Value mask, Value bias,
                      const Geometry& geometry);

}  // namespace sprat::lower

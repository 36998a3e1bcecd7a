// Compositions that move elements.
#pragma once

#include "ops/window.h"

namespace sprat::lower {

// x repeated along each axis. It gains axes in front if `times` has more.
Value tiled(Value x, const Dims& times);

// Consecutive slices, which must make up the axis.
std::vector<Value> pieces(Value x, int64_t axis, const std::vector<Dim>& sizes);

// Between [..., C * r * r, H, W] and [..., C, H * r, W * r]. In the former, C runs slowest.
Value shuffle_pixels(Value x, int64_t r, bool to_depth);

// col2im: [N, C * taps, places of the window] to [N, C, image...]. Taps that meet at a pixel are summed.
Value fold_columns(Value columns, const Dims& image, const std::vector<Window>& windows);

}  // namespace sprat::lower

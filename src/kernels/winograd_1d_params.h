// Parameters of Winograd's algorithm along one axis.
#pragma once

#include "kernels/params.h"

namespace sprat {

// A convolution of stride 1 whose window is one pixel wide. Pixels are counted through all rows, so its taps
// lie `spacing` pixels apart, and so do the `tile` outputs that are computed together from `points` inputs.
//
// Those cover points - tile + 1 taps. A longer filter is cut into `segments`, of which all but the last have
// `tile` taps. A tile's second segment then reads the same inputs as the next tile's first.
//
// Weights: the biases, padded to whole vectors; then for each panel [points][segments][inputs][outputs],
// where the last point has only the last segment. The next operand, at any alignment, has the untransformed
// weights: [outputs][taps][inputs], or with `taps_last` [outputs][inputs][taps].
struct Winograd1dParams {
  Axis rows;
  int32_t columns;
  int32_t spacing;
  int32_t inputs;
  int32_t outputs;
  int32_t points;
  int32_t tile;
  int32_t segments;
  int32_t taps_last;
  OutputRange range;
};

// The points are 0, each of these with its negative, and infinity. They were chosen by trial for the smallest
// error, which is 4e-7, 8e-7 and 2e-6 of a typical result.
template <int Points>
inline constexpr float winograd_points[Points / 2 - 1] = {};
template <>
inline constexpr float winograd_points<6>[] = {0.625F, 1.5F};
template <>
inline constexpr float winograd_points<8>[] = {0.5F, 1, 2};
template <>
inline constexpr float winograd_points<10>[] = {0.375F, 0.75F, 1.25F, 2.5F};

}  // namespace sprat

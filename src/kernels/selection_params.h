// Parameters of the kernels that pick elements by their values, and of those that work on what they pick.
#pragma once

#include "kernels/movement_params.h"

namespace sprat {

// Sorting takes two lists of 64-bit entries, each with this much more room than it fills.
inline constexpr int64_t ranking_slack = 16;

// A row of the result is a row of the operand. Scratch: the two lists, of `room` entries.
struct TopKParams {
  int32_t length;
  int32_t count;
  int32_t room;  // Candidates that gather before the worse ones are dropped. More than `count`, or all.
  int32_t descending;
};

// Scratch: the two lists, of `boxes` entries, and five floats for each of `kept_room` boxes.
struct SuppressParams {
  int32_t images;
  int32_t classes;
  int32_t boxes;
  int32_t most_per_class;
  int32_t kept_room;  // That many, rounded up to `block`.
  int32_t rows;
  int32_t has_least_score;

  static constexpr int block = 32;
};

// Without `count`, the result is the number of true elements.
struct NonzeroParams {
  int64_t length;
  int64_t count;
};

enum class Logic : int32_t { both, either, differ, negate, to_float };

// On booleans of the result's shape. The last two take one operand.
struct LogicParams {
  int64_t rows;  // Of one image.
  int64_t row_elements;
  Logic kind;
};

// A row of the result is a box. Scratch: one such row.
struct RoiAlignParams {
  int32_t images;
  int32_t height;
  int32_t width;
  int32_t channels;
  int32_t rows;
  int32_t columns;
  int32_t samples;
  int32_t most_samples;
  float scale;
  int32_t half_pixel;
};

// A row of the result is a slice. Operands: [outer, extent, slice], the indices and [outer, indices, slice].
struct ScatterParams {
  Indices indices;
  int64_t slice_bytes;
  int64_t adds_floats;
};

}  // namespace sprat

// Parameters of the matrix products that are no convolutions.
#pragma once

#include <cstddef>

#include "kernels/params.h"

namespace sprat {

// Operands: b, and then a unless it is streamed. A matrix's number has digits in the bases `batch`, the
// innermost first, and strides count matrices.
//
// Scratch: [row offsets, one panel of b]. For codes: two panels of b, and for each row of a and one more its
// offset, its term, a panel's sums and its codes as the product takes them.
struct MatmulParams {
  static constexpr int max_axes = 6;
  Extent extent;
  int32_t rows;
  int32_t depth;
  int32_t transposed_b;
  int32_t streams_a;
  int32_t batch[max_axes];
  int32_t a_strides[max_axes];
  int32_t b_strides[max_axes];
  // For codes. `flips` makes those of a unsigned and those of b signed, and the zero points are as they are
  // then.
  int32_t flips[2];
  int32_t zero_points[2];
  float scale;
};

// Weights: for each panel of outputs its biases, then for each group [steps][outputs][the weights of one
// word], the sums of those weights, and their scales.
//
// Scratch, for `block_rows` rows at a time: [row offsets, row scales, row zero points, a panel's sums,
// codes].
//
// With `in_blocks` there is one group, a word has four weights plus 128, and every panel is whole. A
// ByteBlocks comes before them. The scratch goes on with twice the room of the codes, and an excess for every
// four words.
struct DynamicLinearParams {
  static constexpr int block_rows = 192;
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t group_size;
  int32_t steps;  // Words in a group.
  OutputRange range;
  int32_t given_step;  // Whether a step and a zero point follow the weights, as float operands.
  int32_t in_blocks;
};

// The products of the first two weights of each word in a block, or of the last two, with codes that lie
// within `reach` of their zero point, add up to a 16-bit number.
struct alignas(64) ByteBlocks {
  int32_t steps;  // 4, 8 or 16.
  int32_t reach;  // Up to 64.
};

// What a code has beyond the reach.
struct CodeExcess {
  int32_t input;
  int16_t row;
  int16_t value;
};

// Weights: for each panel of two vectors of outputs, their biases and the sums of their real weights. Then
// for each group its scales, and for each of its blocks [steps][outputs][a word]. A word has eight weights,
// or sixteen where IsaGeometry::weight_word is 8. Scales are float32, or bfloat16 with the second vector's in
// the high halves of the first's.
//
// Scratch, for `strip_rows` rows at a time: each row's scale and zero point, then each row's codes, its
// blocks' starting sums and their scales, and room for three more rows.
struct NibbleLinearParams {
  static constexpr int block = 32;
  static constexpr int strip_rows = 132;
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t group_blocks;
  int32_t scale_bytes;
  int32_t by_groups;
  OutputRange range;
};

// Where a staged row has a block's codes, its starting sum and its scale.
struct BlockPlace {
  std::ptrdiff_t codes;
  std::ptrdiff_t start;
  std::ptrdiff_t scale;
};

// Weights: for each whole panel its biases, then for each group its scales and its steps. A step of integers
// is [outputs][a word of signed weights], and one of 16-bit floats is [2][outputs].
//
// Scratch: [row offsets, one panel of floats].
struct CodedLinearParams {
  enum class Format : int32_t { int4, int8, float16, bfloat16 };
  Extent extent;  // Of the result.
  Format format;
  int32_t depth;
  int32_t groups;
  int32_t steps;  // Of a group.
  OutputRange range;
};

}  // namespace sprat

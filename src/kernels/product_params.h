// Parameters of the matrix products that are no convolutions.
#pragma once

#include "kernels/params.h"

namespace sprat {

// Operands: b, and then a unless it is streamed. A matrix's number has digits in the bases `batch`, the
// innermost first, and strides count matrices.
//
// Scratch: [row offsets, one panel of b].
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
};

// Weights: for each panel of outputs its biases, then for each group [steps][outputs][the weights of one
// word], the sums of those weights, and their scales.
//
// Scratch, for `block_rows` rows at a time: [row offsets, row scales, row zero points, a panel's sums,
// codes].
//
// With an `excess_capacity`, the weights go on with an int64, and then that many WeightExcess for each panel.
// If the int64 is not 0, a word has four weights, and they are trimmed: of the weights 0, 1, 4, 5 of every
// eight, and of the others, those of one sign add up to 128 at most. Each panel's list has what was cut off.
struct DynamicLinearParams {
  static constexpr int block_rows = 192;
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t group_size;
  int32_t steps;  // Words in a group.
  OutputRange range;
  int32_t given_step;  // Whether a step and a zero point follow the weights, as float operands.
  int32_t excess_capacity;
};

// A weight of 0 ends a list.
struct WeightExcess {
  int32_t input;
  int16_t column;
  int16_t weight;
};

// Weights: for each panel of two vectors of outputs, their biases and the sums of their real weights. Then
// for each group its scales, and for each of its blocks [steps][outputs][a word]. A word has eight weights,
// or sixteen where IsaGeometry::weight_word is 8. Scales are float32, or bfloat16 with the second vector's in
// the high halves of the first's.
//
// Scratch, for `strip_rows` rows at a time: each row's scale and zero point, then each row's codes and its
// blocks' starting sums, and room for two more rows.
struct NibbleLinearParams {
  static constexpr int block = 32;
  static constexpr int strip_rows = 132;
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t group_blocks;
  int32_t scale_bytes;
  OutputRange range;
};

// Weights: for each whole panel its biases, then for each group its scales and [steps][outputs][four int8].
//
// Scratch: [row offsets, one panel of floats].
struct CodedLinearParams {
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t steps;  // Words in a group.
  OutputRange range;
};

}  // namespace sprat

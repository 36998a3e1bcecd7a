// Parameters of the kernels that work on whole runs of the last axis, and of average pooling.
#pragma once

#include "kernels/params.h"

namespace sprat {

// No dilation.
struct AverageParams {
  PoolParams pool;
  // Where the padding that the divisor counts ends, or -1 if it counts none.
  int32_t counted_rows;
  int32_t counted_columns;
  int32_t divisor;  // If not 0, it stands for the count.
};

// Scratch: one run of floats and a vector; for short runs, `block_runs` of them.
struct SoftmaxParams {
  static constexpr int short_run = 48;
  static constexpr int block_runs = 64;
  Extent extent;
  int32_t log;
  int32_t zero_masked_rows;
};

struct NormParams {
  Extent extent;
  float epsilon;
  int32_t rms;
};

enum class RowReduction : int32_t { sum, min, max, argmin, argmax };

struct ReduceRowsParams {
  Extent extent;  // Of the operand.
  RowReduction kind;
  float divisor;  // Of a sum.
};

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

}  // namespace sprat

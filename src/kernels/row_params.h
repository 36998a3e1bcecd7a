// Parameters of the kernels that work on whole runs of the last axis.
#pragma once

#include "kernels/params.h"

namespace sprat {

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

// Scratch: for short runs, as softmax has.
struct ReduceRowsParams {
  Extent extent;  // Of the operand.
  RowReduction kind;
  float divisor;  // Of a sum.
};

// The operand is [images, length, columns], and each column gives a row of the result.
struct ExtremeColumnsParams {
  int32_t length;
  int32_t columns;
  RowReduction kind;
};

}  // namespace sprat

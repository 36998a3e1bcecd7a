// Parameters of the kernels that language models need.
#pragma once

#include "kernels/params.h"

namespace sprat {

// Weights: for each panel of two vectors of outputs, their biases and the sums of their real weights. Then
// for each group its scales, and for each of its blocks [4 steps][outputs][a word of eight weights]. Scales
// are float32, or bfloat16 with the second vector's in the high halves of the first's.
//
// Scratch, for `strip_rows` rows at a time: each row's scale and zero point, then each row's codes and its
// blocks' starting sums.
struct NibbleLinearParams {
  static constexpr int block = 32;
  static constexpr int strip_rows = 132;
  Extent extent;  // Of the result.
  int32_t groups;
  int32_t group_blocks;
  int32_t scale_bytes;
  OutputRange range;
};

// Operands: queries, keys, values, and the mask or the counts. The result's rows are the queries' positions.
//
// Scratch: two vectors for each of the positions and twice the size, or a float for each position of each
// head if that is more.
struct AttentionParams {
  int32_t rows;
  int32_t heads;
  int32_t group;  // Query heads to a key head.
  int32_t size;
  int32_t positions;
  int32_t position_stride;  // Of keys and values, in floats.
  int32_t head_stride;
  int32_t masked;
  float scale;
  float hidden;     // A mask at or below this hides its key.
  float empty_row;  // The result where nothing is visible.
};

// Operands: cosines and sines.
struct RotaryParams {
  Extent extent;
  int32_t adjacent;
};

// Operands: indices and slices. The result already holds the rest.
struct WriteSlicesParams {
  int64_t blocks;
  int64_t extent;
  int64_t count;
  int64_t slice_bytes;
  int32_t index_bytes;
  int32_t wrap_negative;
};

}  // namespace sprat

// Parameters of the kernels for attention and its caches.
#pragma once

#include "kernels/movement_params.h"
#include "kernels/params.h"

namespace sprat {

// Each row has a float mask of all positions, or an int64 count of those that it sees.
struct Visibility {
  int32_t positions;
  int32_t masked;
  float hidden;  // A mask at or below this hides its key.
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
  Visibility visibility;
  int32_t position_stride;  // Of keys and values, in floats.
  int32_t head_stride;
  float scale;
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
  Indices indices;
  int64_t slice_bytes;
};

// Operands: those of `ops::read_cache`.
struct ReadCacheParams {
  int32_t batch;
  int32_t heads;
  int32_t size;
  int32_t rows;
  Visibility visibility;
  WriteSlicesParams fresh;  // Of no blocks if there are none.
};

}  // namespace sprat

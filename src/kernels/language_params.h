// Parameters of the kernels for attention and its caches.
#pragma once

#include "kernels/movement_params.h"
#include "kernels/params.h"

namespace sprat {

// Which positions a row sees.
struct Visibility {
  enum class Kind : int32_t { all, counts, mask };
  Kind kind;
  int32_t positions;
  float hidden;          // A mask at or below this takes its score's place.
  int32_t image_stride;  // Of a mask, in floats.
  int32_t head_stride;
  int32_t row_stride;
};

// Keys or values. Strides count heads of one position.
struct CacheLayout {
  enum class Format : int32_t { float32, float16, int8 };
  Format format;
  int32_t heads;
  int32_t position_stride;
  int32_t head_stride;
  int32_t sizes[2];   // Of a key and of a value.
  Indices places[2];  // Of the fresh rows, of which there may be none.
};

// Operands: those of `ops::attention`. The result's rows are the queries' positions.
//
// Scratch, in floats: a block of keys and one of values; two for each head; and two vectors for each of three
// blocks of positions, and of the sizes of a key and a value once more than there are `batches`.
struct AttentionParams {
  static constexpr int block = 96;  // Positions that go through the softmax together.
  static constexpr int batches =
      6;  // Of two vectors of queries each, that share a block while it is in cache.
  int32_t rows;
  int32_t heads;
  int32_t group;  // Query heads to a key head.
  Visibility visibility;
  CacheLayout cache;
  float scale;
  float empty_row;  // The result where nothing is visible.
  int32_t zero_nan_rows;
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

}  // namespace sprat

// Parameters of the kernels that move elements. Each computes any range of its dense result, so its rows may
// be whatever suits the stages after it.
#pragma once

#include <cstdint>

namespace sprat {

// How rows map to places in a dense result.
struct RowSize {
  int64_t rows;  // Of one image.
  int64_t bytes;
};

// A transpose, slice, broadcast or pad. Axes are the result's, merged where possible. An index from `begin`
// up to `end` on every axis reads the source; any other gives `filler`.
struct RearrangeParams {
  static constexpr int max_axes = 8;
  struct Dimension {
    int64_t size;
    int64_t begin;
    int64_t end;
    int64_t source_stride;  // In bytes, as are the next and `offset`.
    int64_t stride;
  };

  RowSize row;
  int64_t element_bytes;  // 1 or 4. Other sizes are an innermost axis of these.
  int64_t offset;
  int64_t pads;
  uint64_t filler;  // The element, repeated.
  int64_t rank;
  Dimension axes[max_axes];
};

// The result repeats: a run of each operand in turn.
struct ConcatParams {
  static constexpr int max_parts = 16;
  RowSize row;
  int64_t period;
  int64_t run_bytes[max_parts];
};

// `count` int32 or int64 indices into an axis.
struct Indices {
  int64_t extent;
  int64_t count;
  int32_t bytes;
  int32_t wrap_negative;
};

// Operands: [outer, extent, slice], and the indices.
struct GatherParams {
  RowSize row;
  Indices indices;
  int64_t slice_bytes;
};

// Followed by a ResizeStep for each row of the result, and then for each column.
struct ResizeParams {
  int64_t image_bytes;  // Of the operand.
  int64_t pixel_bytes;
  int32_t rows;
  int32_t columns;
};

// Offsets in bytes of the two rows or pixels that are blended, and the second one's weight.
struct ResizeStep {
  int32_t first;
  int32_t second;
  float weight;
};

}  // namespace sprat

// Cuts boxes out of images, each at one fixed size.
#pragma once

#include "graph/graph.h"

namespace sprat {

struct RoiAlignAttrs {
  int64_t rows = 1;  // The bins that a box is divided into.
  int64_t columns = 1;
  Real scale = 1;       // From the boxes' units to pixels.
  int64_t samples = 0;  // Along each side of a bin. 0 means the side's length in pixels, rounded up.
  int64_t half_pixel =
      0;  // Boxes move back by half a pixel. Otherwise each is at least one pixel wide and tall.
  int64_t maximum = 0;  // As ONNX has it: the largest weighted pixel of any sample, in place of their mean.

  // A bin that would take more samples along a side fails the run.
  static constexpr int64_t most_samples = 1 << 14;
};

namespace ops {

extern const Op roi_align_op;

// x is [N, H, W, C], float32 or float64. `boxes` is [boxes, 4] of that dtype: left, top, right and bottom.
// `images` is int64 [boxes]. The result is [boxes, C, rows, columns], as linear layers read it. A sample
// blends the four pixels around it, and is zero if it lies more than a pixel outside the image.
Value roi_align(Value x, Value boxes, Value images, const RoiAlignAttrs& attrs);

}  // namespace ops
}  // namespace sprat

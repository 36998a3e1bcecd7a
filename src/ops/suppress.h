// Non-maximum suppression, a detector's last step: of boxes that overlap, only the best stays.
#pragma once

#include "graph/graph.h"

namespace sprat {

struct SuppressAttrs {
  int64_t most_per_class = 0;  // It may be open: `Node::word(0)`.
};

namespace ops {

extern const Op suppress_op;  // Operands: boxes, scores, and the two thresholds.

// `boxes` is [N, boxes, 4], two opposite corners each; `scores` is [N, classes, boxes]; the thresholds are
// scalars. All are float32. In each class, going from the best score down, a box is kept if its score is
// above `least_score`, which may be none, and its intersection over union with no kept box is above
// `most_overlap`. Of equal scores the earlier box is the better, and NaN is the best.
// The result is int64 [rows, 3]: the image, class and number of each kept box that fits, and then -1.
Value suppress(Value boxes, Value scores, Dim most_per_class, Dim rows, Value most_overlap,
               Value least_score);

}  // namespace ops
}  // namespace sprat

// A detector's last step: of boxes that overlap, only the best stays.
#pragma once

#include "graph/graph.h"

namespace sprat::ops {

extern const Op suppress_op;  // Operands: boxes, scores, their order, and the two thresholds.

// `boxes` is [N, boxes, 4], two opposite corners each; `scores` is [N, classes, boxes]; the thresholds are
// scalars. All are float32. Going from the best score down, a box is kept if its score is above
// `least_score`, which may be none, and its intersection over union with no kept box is above `most_overlap`.
// The result is int64 [N, classes, count]: the numbers of the kept boxes, and then -1.
Value suppress(Value boxes, Value scores, Dim count, Value most_overlap, Value least_score);

}  // namespace sprat::ops

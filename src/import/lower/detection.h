// What detectors do with their boxes.
#pragma once

#include "ops/roi_align.h"

namespace sprat::lower {

// As `ops::suppress`, with just the rows that it finds: int64 [found, 3], of image, class and box.
Value non_max_suppression(Value boxes, Value scores, Dim most_per_class, Value most_overlap,
                          Value least_score);

// As `ops::roi_align`, of [N, C, H, W] in any float type.
Value roi_align(Value x, Value boxes, Value images, const RoiAlignAttrs& attrs);

}  // namespace sprat::lower

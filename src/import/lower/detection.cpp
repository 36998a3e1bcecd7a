#include "import/lower/detection.h"

#include "import/lower/compose.h"
#include "import/lower/indexing.h"
#include "ops/suppress.h"

namespace sprat::lower {

Value non_max_suppression(Value boxes, Value scores, Dim most_per_class, Value most_overlap,
                          Value least_score) {
  require(scores.rank() == 3, "shape {} is not a batch of scores by class and box", scores.dims());
  const Dim most = smaller(most_per_class, scores.dims()[2]);
  Dim rows = scores.dims().product(0, 2) * most;
  // Room for every box in every class can cost far more than the search, as few pass the threshold.
  constexpr int64_t modest_rows = 1 << 15;
  if (least_score && rows.hint() > modest_rows)
    rows = count_of(ops::binary(Binary::greater, scores, least_score));
  const Value kept = ops::suppress(boxes, scores, most, rows, most_overlap, least_score);
  const Dim found = count_of(ops::binary(Binary::greater_equal, ops::slice_axis(kept, 1, 0, 1), 0));
  return ops::slice_axis(kept, 0, 0, found);
}

Value roi_align(Value x, Value boxes, Value images, const RoiAlignAttrs& attrs) {
  require(x.rank() == 4, "shape {} is not a batch of images", x.dims());
  const Value image = channels_last(as_real(x));
  const Value y =
      ops::roi_align(image, ops::cast(boxes, image.dtype()), ops::cast(images, DType::int64), attrs);
  return ops::cast(y, x.dtype());
}

}  // namespace sprat::lower

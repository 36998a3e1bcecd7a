#pragma once

#include "kernels/cortex_m/core.h"

namespace sprat::cortex_m {

// Visits `count` elements from number `first` on, in runs along the innermost axis:
// `visit(elements done, offset of the run, its length)`.
template <class Visit>
SPRAT_INLINE void for_each_run(const Walk& walk, int32_t first, int32_t count, const Visit& visit) {
  int32_t index[Walk::max_rank];
  int32_t skipped = first % walk.sizes[0];
  int32_t offset = walk.offset;
  for (int axis = 1; axis < walk.rank; ++axis) {
    first /= walk.sizes[axis - 1];
    index[axis] = first % walk.sizes[axis];
    offset += index[axis] * walk.strides[axis];
  }
  for (int32_t done = 0;; skipped = 0) {
    const int32_t length = lesser(walk.sizes[0] - skipped, count - done);
    visit(done, offset + skipped * walk.strides[0], length);
    done += length;
    if (done == count) return;
    int axis = 1;
    for (; ++index[axis] == walk.sizes[axis]; ++axis) {
      offset -= (walk.sizes[axis] - 1) * walk.strides[axis];
      index[axis] = 0;
    }
    offset += walk.strides[axis];
  }
}

}  // namespace sprat::cortex_m

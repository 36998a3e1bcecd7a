// Indices that come from data.
#pragma once

#include "kernels/movement_params.h"
#include "kernels/simd/vector.h"

namespace sprat::kernels::SPRAT_SET {

// Index number `i` as a position, or -1 if it is out of range.
SPRAT_INLINE int64_t position_at(const Indices& p, const std::byte* indices, int64_t i) {
  int64_t index = p.bytes == 4 ? load<int32_t>(indices + 4 * i) : load<int64_t>(indices + 8 * i);
  if (index < 0 && p.wrap_negative != 0) index += p.extent;
  return index < 0 || index >= p.extent ? -1 : index;
}

SPRAT_INLINE bool are_in_range(const Indices& p, const std::byte* indices) {
  for (int64_t i = 0; i < p.count; ++i) {
    if (position_at(p, indices, i) < 0) return false;
  }
  return true;
}

}  // namespace sprat::kernels::SPRAT_SET

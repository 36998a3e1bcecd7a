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

}  // namespace sprat::kernels::SPRAT_SET

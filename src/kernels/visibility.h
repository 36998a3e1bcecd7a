// How far into a cache attention looks.
#pragma once

#include "kernels/language_params.h"
#include "kernels/simd/across.h"

namespace sprat::kernels::SPRAT_SET {

// How many of the first positions a row needs. A count comes from data, and is not checked here.
inline int64_t positions_seen(const Visibility& p, const std::byte* visible, ptrdiff_t row) {
  if (p.masked == 0) return load<int64_t>(visible + 8 * row);
  const float* terms = reinterpret_cast<const float*>(visible) + row * p.positions;
  int64_t end = p.positions;
  while (end >= 64 && largest_of(terms + end - 64, 64)[0] <= p.hidden) end -= 64;
  while (end > 0 && terms[end - 1] <= p.hidden) --end;
  return end == 0 ? p.positions : end;
}

}  // namespace sprat::kernels::SPRAT_SET

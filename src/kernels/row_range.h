// Quantizing a row of floats by its own range, with the arithmetic of `choose_row_quant`.
#pragma once

#include "kernels/simd/across.h"

namespace sprat::kernels::SPRAT_SET {

// code = x * multiplier + zero_point, unsigned.
struct RowRange {
  float multiplier;
  int32_t zero_point;
  bool all_zero;
};

SPRAT_INLINE RowRange range_of_row(const float* x, ptrdiff_t depth) {
  const float lowest = min(smallest_of(x, depth), F32{})[0];
  const float highest = max(largest_of(x, depth), F32{})[0];
  const float multiplier = lowest == highest ? 1.0F : 255.0F / (highest - lowest);
  const float below = lowest * multiplier;
  const float above = highest * multiplier;
  const float zero = (below - 128.0F) + (above + 127.0F) > 0 ? -128.0F - below : 127.0F - above;
  return {multiplier, rounded_within(splat<F32>(zero), -128, 127)[0] + 128, lowest == highest};
}

}  // namespace sprat::kernels::SPRAT_SET

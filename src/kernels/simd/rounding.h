#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// For codes: halves go away from zero, and NaN and all beyond 512 stop there. Adding a whole half would also
// carry the float below one half up.
SPRAT_INLINE I32 rounded_away(F32 x) {
  const F32 near = min(max(x, splat<F32>(-512.0F)), splat<F32>(512.0F));
  const I32 almost_half = (bits_as<I32>(near) & INT32_MIN) | bits_as<I32>(splat<F32>(0x1.fffffep-2F));
  return __builtin_convertvector(near + bits_as<F32>(almost_half), I32);
}

}  // namespace sprat::kernels::SPRAT_SET

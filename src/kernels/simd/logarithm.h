// Natural logarithms of vectors, to a few parts in ten million.
#pragma once

#include "kernels/simd/across.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {

SPRAT_INLINE F32 log(F32 x) {
  constexpr int32_t root_of_half = 0x3f3504f3;
  const I32 subnormal = x < 0x1p-126F;
  const U32 bits = bits_as<U32>(subnormal ? x * 0x1p23F : x);
  const I32 exponent = bits_as<I32>(bits - root_of_half) >> 23;
  // log(f) = 2 atanh(s), whose series converges fast for f between the roots of 1/2 and 2.
  const F32 fraction = bits_as<F32>(bits - (bits_as<U32>(exponent) << 23));
  const F32 s = (fraction - 1.0F) / (fraction + 1.0F);
  constexpr float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
  const F32 result = multiply_add(to_float(exponent - (subnormal & 23)), splat<F32>(1 / log2_e),
                                  s * polynomial(s * s, series));
  const F32 outside = x == 0 ? splat<F32>(-infinity) : splat<F32>(__builtin_nanf(""));
  return x > 0 ? (x < infinity ? result : x) : outside;
}

// The quotient undoes the rounding of the sum.
SPRAT_INLINE F32 log1p(F32 x) {
  const F32 sum = 1.0F + x;
  return ((sum == 1.0F) | (x == infinity)) ? x : log(sum) * (x / (sum - 1.0F));
}

}  // namespace sprat::kernels::SPRAT_SET

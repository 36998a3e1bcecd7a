// Transcendental functions on vectors, to a few parts in ten million.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

inline constexpr float log2_e = 1.44269504F;

SPRAT_INLINE F32 abs(F32 x) { return bits_as<F32>(bits_as<I32>(x) & INT32_MAX); }
SPRAT_INLINE F32 with_sign_of(F32 magnitude, F32 x) {
  return bits_as<F32>(bits_as<I32>(magnitude) | (bits_as<I32>(x) & INT32_MIN));
}

// Of a comparison's result.
SPRAT_INLINE bool any_lane(I32 holds) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_movemask_ps(bits_as<F32>(holds)) != 0;
#else
  const auto words = bits_as<Vec<uint64_t> >(holds);
  uint64_t all = 0;
  SPRAT_UNROLL
  for (int i = 0; i < lanes / 2; ++i) all |= words[i];
  return all != 0;
#endif
}

// Horner's rule, from the highest coefficient.
template <int Count>
SPRAT_INLINE F32 polynomial(F32 x, const float (&coefficients)[Count]) {
  F32 sum = splat<F32>(coefficients[0]);
  SPRAT_UNROLL
  for (int i = 1; i < Count; ++i) sum = multiply_add(sum, x, splat<F32>(coefficients[i]));
  return sum;
}

// Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
inline constexpr float exponent_magic = 0x1.8p23F + 127;

// 2^x on [-0.5, 0.5], by a least-squares fit of the relative error.
SPRAT_INLINE F32 exp2_of_fraction(F32 x) {
  constexpr float fit[] = {0.00132186749F, 0.00967170258F, 0.05550893F, 0.240222379F, 0.693146856F, 1};
  return polynomial(x, fit);
}

// 2^(x + Lift). It is 0 below -126.5 - Lift and infinite above 127.5 - Lift, and keeps NaN.
template <int Lift = 0>
SPRAT_INLINE F32 exp2(F32 x) {
  const F32 magic = splat<F32>(exponent_magic + Lift);
  x = at_most(splat<F32>(128.0F - Lift), at_least(splat<F32>(-127.0F - Lift), x));
  const F32 shifted = x + magic;
  return exp2_of_fraction(x - (shifted - magic)) * bits_as<F32>(bits_as<U32>(shifted) << 23);
}

template <int Lift = 0>
SPRAT_INLINE F32 exp(F32 x) {
  return exp2<Lift>(x * splat<F32>(log2_e));
}

// factor * sigmoid(x). This is exp2 again, with its first and last multiplications fused into additions. Both
// sides of the fraction are halved, so that the power overflows no sooner than a float does.
SPRAT_INLINE F32 gate(F32 factor, F32 x) {
  const F32 magic = splat<F32>(exponent_magic - 1);
  const F32 half = splat<F32>(0.5F);
  x = at_most(splat<F32>(126 / log2_e), at_least(splat<F32>(-129 / log2_e), x));
  const F32 slope = splat<F32>(-log2_e);
  const F32 shifted = multiply_add(x, slope, magic);
  const F32 fraction = exp2_of_fraction(multiply_add(x, slope, magic - shifted));
  return factor * half / multiply_add(fraction, bits_as<F32>(bits_as<U32>(shifted) << 23), half);
}

SPRAT_INLINE F32 tanh(F32 x) {
  // Near zero the closed form cancels, so the Taylor series takes over.
  constexpr float series[] = {-17.0F / 315, 2.0F / 15, -1.0F / 3, 1};
  const F32 size = abs(x);
  const F32 far = 1.0F - 2.0F / (exp2(size * (2 * log2_e)) + 1.0F);
  return size < 0.2F ? x * polynomial(x * x, series) : with_sign_of(far, x);
}

// x times the normal distribution function, by Abramowitz and Stegun's formula 7.1.26 for erfc.
SPRAT_INLINE F32 gelu(F32 x) {
  constexpr float halved[] = {0.5307027145F, -0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F};
  const F32 one = splat<F32>(1.0F);
  const F32 t = one / multiply_add(abs(x), splat<F32>(0.3275911F * 0.707106781F), one);
  const F32 tail = polynomial(t, halved) * t * exp2(x * x * splat<F32>(-0.5F * log2_e));
  return x * (x < 0 ? tail : one - tail);
}

}  // namespace sprat::kernels::SPRAT_SET

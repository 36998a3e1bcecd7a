// Sines and cosines of vectors, to two parts in ten million.
#pragma once

#include "kernels/simd/across.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {

// Beyond this the C library takes over, lane by lane.
inline constexpr float largest_quick_angle = 0x1p15F;

[[gnu::noinline, gnu::cold]] inline F32 of_each_lane(float (*function)(float), F32 x) {
  for (int lane = 0; lane < lanes; ++lane) x[lane] = function(x[lane]);
  return x;
}

// Adding this rounds to a whole number, whose parity is then the lowest bit.
inline constexpr float rounding_magic = 0x1.8p23F;
inline constexpr float inverse_pi = 0.318309886F;

// sin(x - multiple * pi), for a difference within pi / 2. The first three parts of pi have so few bits that
// their products are exact.
SPRAT_INLINE F32 sine_of_rest(F32 x, F32 multiple) {
  constexpr float parts_of_pi[] = {201 * 0x1p-6F, 507 * 0x1p-19F, 337 * 0x1p-29F, 1.21542013e-10F};
  SPRAT_UNROLL
  for (const float part : parts_of_pi) x = multiply_add(multiple, splat<F32>(-part), x);
  constexpr float series[] = {
      1 / 6227020800.0F, -1 / 39916800.0F, 1 / 362880.0F, -1 / 5040.0F, 1 / 120.0F, -1 / 6.0F, 1};
  return x * polynomial(x * x, series);
}

// The sine or its negative.
SPRAT_INLINE F32 unsigned_sin(F32 x) {
  if (any_lane(abs(x) > largest_quick_angle))
    return of_each_lane([](float angle) { return __builtin_sinf(angle); }, x);
  return sine_of_rest(x,
                      multiply_add(x, splat<F32>(inverse_pi), splat<F32>(rounding_magic)) - rounding_magic);
}

// Next to 1, the series may be a last bit off either way.
SPRAT_INLINE F32 wave(F32 sine, F32 shifted) {
  const F32 bounded = abs(sine) > 1 - 0x1.8p-23F ? with_sign_of(splat<F32>(1.0F), sine) : sine;
  return bits_as<F32>(bits_as<U32>(bounded) ^ (bits_as<U32>(shifted) << 31));
}

SPRAT_INLINE F32 sin(F32 x) {
  if (any_lane(abs(x) > largest_quick_angle))
    return of_each_lane([](float angle) { return __builtin_sinf(angle); }, x);
  const F32 shifted = multiply_add(x, splat<F32>(inverse_pi), splat<F32>(rounding_magic));
  return wave(sine_of_rest(x, shifted - rounding_magic), shifted);
}

SPRAT_INLINE F32 cos(F32 x) {
  if (any_lane(abs(x) > largest_quick_angle))
    return of_each_lane([](float angle) { return __builtin_cosf(angle); }, x);
  const F32 shifted = multiply_add(x, splat<F32>(inverse_pi), splat<F32>(0.5F)) + rounding_magic;
  return wave(sine_of_rest(x, shifted - rounding_magic - 0.5F), shifted);
}

}  // namespace sprat::kernels::SPRAT_SET

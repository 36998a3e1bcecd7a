// From sums to results, with the bits of the references in ops/.
#pragma once

#include "kernels/cortex_m/core.h"

namespace sprat::cortex_m {

// Half to even. Far outside the range of codes only the sign is kept. Not for NaN.
SPRAT_INLINE int32_t nearest(float x) {
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
  asm("vcvtr.s32.f32 %0, %0" : "+t"(x));
  return __builtin_bit_cast(int32_t, x);
#else
  // At 1.5 * 2^23 a float's last bit is worth 1.
  return __builtin_bit_cast(int32_t, clamped(x, -1024.0F, 1024.0F) + 0x1.8p23F) - 0x4b400000;
#endif
}

SPRAT_INLINE int32_t scaled(int32_t value, const FixedFactor& factor) {
  const auto raised = static_cast<int32_t>(static_cast<uint32_t>(value) << factor.left);
  const auto high = static_cast<int32_t>((int64_t{raised} * factor.multiplier + (1 << 30)) >> 31);
  // Halves go away from zero.
  const uint32_t mask = (uint32_t{1} << factor.right) - 1;
  const uint32_t threshold = (mask >> 1) + (high < 0 ? 1 : 0);
  return (high >> factor.right) + ((static_cast<uint32_t>(high) & mask) > threshold ? 1 : 0);
}

SPRAT_INLINE int8_t code_of(int32_t steps, const OutputLimits& limits) {
  return static_cast<int8_t>(clamped(steps, limits.min_steps, limits.max_steps) + limits.zero_point);
}

SPRAT_INLINE int8_t finish(int32_t sum, const HalfEvenQuad& quad, int lane, const OutputLimits& limits) {
  return code_of(nearest(static_cast<float>(sum) * quad.scale[lane]), limits);
}

SPRAT_INLINE int8_t finish(int32_t sum, const Q31Quad& quad, int lane, const OutputLimits& limits) {
  const int32_t shift = quad.shift[lane];
  const int32_t left = shift < 0 ? 0 : shift;
  return code_of(scaled(sum, {quad.multiplier[lane], left, left - shift}), limits);
}

SPRAT_INLINE float finish(int32_t sum, const RealQuad& quad, int lane, const OutputLimits& limits) {
  return clamped(static_cast<float>(sum) * quad.scale[lane], limits.min, limits.max);
}

// Sums wrap.
SPRAT_INLINE int32_t multiply_add(int32_t sum, int32_t x, int32_t weight) {
  return static_cast<int32_t>(static_cast<uint32_t>(sum) + static_cast<uint32_t>(x * weight));
}

#if SPRAT_HELIUM
SPRAT_INLINE int32x4_t steps_of(int32x4_t sums, const HalfEvenQuad& quad) {
  return vcvtnq_s32_f32(vmulq_f32(vcvtq_f32_s32(sums), vldrwq_f32(quad.scale)));
}

// `down` is the right shift, negated.
SPRAT_INLINE int32x4_t shifted_down(int32x4_t x, int32x4_t down) {
  // The shift rounds halves up, so negative values that it shifts are lowered by one.
  return vrshlq_s32(vqaddq_s32(x, vshrq_n_s32(vandq_s32(x, down), 31)), down);
}

SPRAT_INLINE int32x4_t scaled(int32x4_t x, const FixedFactor& factor) {
  return shifted_down(vqrdmulhq_n_s32(vshlq_r_s32(x, factor.left), factor.multiplier),
                      vdupq_n_s32(-factor.right));
}

SPRAT_INLINE int32x4_t steps_of(int32x4_t sums, const Q31Quad& quad) {
  const int32x4_t shift = vldrwq_s32(quad.shift);
  const int32x4_t down = vandq_s32(shift, vshrq_n_s32(shift, 31));
  const int32x4_t high = vqrdmulhq_s32(vshlq_s32(sums, vsubq_s32(shift, down)), vldrwq_s32(quad.multiplier));
  return shifted_down(high, down);
}

SPRAT_INLINE void store_codes(int8_t* to, int32x4_t steps, const OutputLimits& limits, mve_pred16_t lanes) {
  steps = vminq_s32(vmaxq_s32(steps, vdupq_n_s32(limits.min_steps)), vdupq_n_s32(limits.max_steps));
  vstrbq_p_s32(to, vaddq_s32(steps, vdupq_n_s32(limits.zero_point)), lanes);
}
#endif

}  // namespace sprat::cortex_m

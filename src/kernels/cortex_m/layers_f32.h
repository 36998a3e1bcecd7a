// Float convolutions, four outputs at a time. A quad's weights are [depth][4], or for depthwise [taps][4].
#pragma once

#include "kernels/cortex_m/conv.h"
#include "kernels/cortex_m/depthwise.h"

namespace sprat::cortex_m {

#if SPRAT_HELIUM
using Floats = float32x4_t;
SPRAT_INLINE Floats load_floats(const float* from) { return vldrwq_f32(from); }
SPRAT_INLINE void accumulate(Floats& sums, Floats a, Floats b) { sums = vfmaq_f32(sums, a, b); }
SPRAT_INLINE void accumulate(Floats& sums, Floats a, float b) { sums = vfmaq_n_f32(sums, a, b); }

SPRAT_INLINE void store_floats(float* to, int32_t lanes, Floats sums, const OutputLimits& limits) {
  sums = vdupq_m_n_f32(sums, limits.min, vcmpgtq_f32(vdupq_n_f32(limits.min), sums));
  sums = vdupq_m_n_f32(sums, limits.max, vcmpgtq_n_f32(sums, limits.max));
  vstrwq_p_f32(to, sums, vctp32q(static_cast<uint32_t>(lanes)));
}
#else
struct Floats {
  float a, b, c, d;
};

SPRAT_INLINE void accumulate(float& sum, float a, float b) {
#ifdef __ARM_FEATURE_FMA
  sum = __builtin_fmaf(a, b, sum);
#else
  sum += a * b;
#endif
}

SPRAT_INLINE Floats load_floats(const float* from) { return {from[0], from[1], from[2], from[3]}; }

SPRAT_INLINE void accumulate(Floats& sums, const Floats& x, const Floats& y) {
  accumulate(sums.a, x.a, y.a);
  accumulate(sums.b, x.b, y.b);
  accumulate(sums.c, x.c, y.c);
  accumulate(sums.d, x.d, y.d);
}

SPRAT_INLINE void accumulate(Floats& sums, const Floats& x, float y) { accumulate(sums, x, {y, y, y, y}); }

SPRAT_INLINE void store_floats(float* to, int32_t lanes, const Floats& sums, const OutputLimits& limits) {
  const float values[] = {sums.a, sums.b, sums.c, sums.d};
  for (int lane = 0; lane < lanes; ++lane) to[lane] = clamped(values[lane], limits.min, limits.max);
}
#endif

template <int Pixels>
void float_tile(const ConvParams& p, const float* windows, int32_t stride, const FloatQuad& quad,
                int32_t lanes, float* results) {
  Floats sums[Pixels];
#pragma GCC unroll 4
  for (int i = 0; i < Pixels; ++i) sums[i] = load_floats(quad.bias);
  const auto* weights = as<float>(&quad + 1);
  for (const float* end = windows + p.depth; windows != end; ++windows, weights += 4) {
    const Floats four = load_floats(weights);
#pragma GCC unroll 4
    for (int i = 0; i < Pixels; ++i) accumulate(sums[i], four, windows[i * stride]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < Pixels; ++i) store_floats(results + i * p.outputs, lanes, sums[i], p.limits);
}

inline const std::byte* multiply_floats(const ConvParams& p, const Batch<float, float>& batch,
                                        const std::byte* packed) {
  for (int32_t output = 0; output < batch.outputs; output += 4) {
    for (int32_t pixel = 0; pixel < batch.count;) {
      const bool whole = pixel + 4 <= batch.count;
      (whole ? float_tile<4> : float_tile<1>)(p, batch.windows + pixel * batch.stride, batch.stride,
                                              *as<FloatQuad>(packed),
                                              lesser<int32_t>(4, batch.outputs - output),
                                              batch.results + pixel * p.outputs + output);
      pixel += whole ? 4 : 1;
    }
    packed += sizeof(FloatQuad) + 4 * sizeof(float) * static_cast<size_t>(p.depth);
  }
  return packed;
}

inline Status conv_f32(const Work& work) { return convolve<float, float, multiply_floats>(work); }

struct FloatBlock {
  using Element = float;
  static constexpr int32_t width = 4;

  SPRAT_INLINE static const std::byte* run(const float* const* taps, int32_t tap_count, int32_t offset,
                                           const std::byte* packed, const OutputLimits& limits, float* out) {
    const auto& quad = *as<FloatQuad>(packed);
    const auto* weights = as<float>(&quad + 1);
    Floats sums = load_floats(quad.bias);
    for (int32_t tap = 0; tap < tap_count; ++tap, weights += width)
      accumulate(sums, load_floats(taps[tap] + offset), load_floats(weights));
    store_floats(out, width, sums, limits);
    return as<std::byte>(weights);
  }
};

inline Status depthwise_f32(const Work& work) { return depthwise<FloatBlock>(work); }

}  // namespace sprat::cortex_m

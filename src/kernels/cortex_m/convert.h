// Quantize, dequantize and tables. Codes of either signedness are written as their low byte.
#pragma once

#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

template <class In, class Out, class Map>
SPRAT_INLINE Status map_strip(const Work& work, const Map& map) {
  const MapParams p = *as<MapParams>(work.params);
  const Strip<In, Out> strip(work, p.extent);
  for (int32_t i = 0; i < strip.count; ++i) strip.out[i] = map(strip.in[i], p);
  return Status::ok;
}

template <bool Divides>
Status quantize(const Work& work) {
  return map_strip<float, int8_t>(work, [](float x, const MapParams& p) {
    const float steps = Divides ? x / p.alpha : x * p.alpha;
    return code_of(__builtin_isnan(steps) ? p.limits.min_steps : nearest(steps), p.limits);
  });
}

// Adding a whole half would also carry the float below one half up.
inline Status quantize_away(const Work& work) {
  return map_strip<float, int8_t>(work, [](float x, const MapParams& p) {
    const float steps = __builtin_isnan(x) ? -1024.0F : clamped(x / p.alpha, -1024.0F, 1024.0F);
    return code_of(static_cast<int32_t>(steps + __builtin_copysignf(0x1.fffffep-2F, steps)), p.limits);
  });
}

// To int16. The steps are x * alpha / beta, where one of the two is 1.
template <bool HalvesAway>
Status quantize_wide(const Work& work) {
  return map_strip<float, int16_t>(work, [](float x, const MapParams& p) {
    const float steps = __builtin_isnan(x) ? -0x1p17F : clamped(x * p.alpha / p.beta, -0x1p17F, 0x1p17F);
    // At 1.5 * 2^23 a float's last bit is worth 1.
    const int32_t whole = HalvesAway
                              ? static_cast<int32_t>(steps + __builtin_copysignf(0x1.fffffep-2F, steps))
                              : __builtin_bit_cast(int32_t, steps + 0x1.8p23F) - 0x4b400000;
    return static_cast<int16_t>(clamped(whole, p.limits.min_steps, p.limits.max_steps) + p.limits.zero_point);
  });
}

template <class Code>
Status dequantize(const Work& work) {
  return map_strip<Code, float>(work, [](Code code, const MapParams& p) {
    return static_cast<float>(code - p.limits.zero_point) * p.alpha;
  });
}

template <class Entry>
Status lookup(const Work& work) {
  const auto* entries = as<Entry>(work.operands[0]);
  return map_strip<uint8_t, Entry>(work, [=](uint8_t code, const MapParams&) { return entries[code]; });
}

inline Status flip_sign(const Work& work) {
  return map_strip<uint8_t, uint8_t>(
      work, [](uint8_t code, const MapParams&) { return static_cast<uint8_t>(code ^ 0x80); });
}

template <class Integer>
Status to_float(const Work& work) {
  return map_strip<Integer, float>(work, [](Integer x, const MapParams&) { return static_cast<float>(x); });
}

}  // namespace sprat::cortex_m

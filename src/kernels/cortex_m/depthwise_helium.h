// int8 depthwise convolution for Helium, eight channels at a time. Widening products separate even lanes
// from odd ones, so the first quad is of the even channels and the second of the odd. Weights are int8.
#pragma once

#include "kernels/cortex_m/depthwise.h"
#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

template <class Quad>
struct HeliumBlock {
  using Element = int8_t;
  static constexpr int32_t width = 8;

  SPRAT_INLINE static const std::byte* run(const int8_t* const* taps, int32_t tap_count, int32_t offset,
                                           const std::byte* packed, const OutputLimits& limits, int8_t* out) {
    const Quad* quads = as<Quad>(packed);
    const auto* weights = as<int8_t>(quads + 2);
#if SPRAT_HELIUM
    int32x4_t even = vldrwq_s32(quads[0].bias);
    int32x4_t odd = vldrwq_s32(quads[1].bias);
    const int8_t* x;
    // Widening loads take only the low registers.
    asm("dls lr, %[count]\n"
        "1: ldr %[x], [%[taps]], #4\n"
        "vldrb.s16 q1, [%[weights]], #8\n"
        "add %[x], %[offset]\n"
        "vldrb.s16 q0, [%[x]]\n"
        "vmullb.s16 q2, q0, q1\n"
        "vadd.i32 %q[even], %q[even], q2\n"
        "vmullt.s16 q2, q0, q1\n"
        "vadd.i32 %q[odd], %q[odd], q2\n"
        "le lr, 1b"
        : [even] "+w"(even), [odd] "+w"(odd), [taps] "+&r"(taps), [weights] "+&l"(weights), [x] "=&l"(x)
        : [count] "r"(tap_count), [offset] "r"(offset)
        : "q0", "q1", "q2", "lr", "memory");
    even = steps_of(even, quads[0]);
    int16x8_t steps = vqmovntq_s32(vqmovnbq_s32(vreinterpretq_s16_s32(even), even), steps_of(odd, quads[1]));
    steps = vmaxq_s16(steps, vdupq_n_s16(static_cast<int16_t>(limits.min_steps)));
    steps = vminq_s16(steps, vdupq_n_s16(static_cast<int16_t>(limits.max_steps)));
    vstrbq_s16(out, vaddq_n_s16(steps, static_cast<int16_t>(limits.zero_point)));
    return as<std::byte>(weights);
#else
    for (int i = 0; i < width; ++i) {
      int32_t sum = quads[i % 2].bias[i / 2];
      for (int32_t tap = 0; tap < tap_count; ++tap)
        sum = multiply_add(sum, taps[tap][offset + i], weights[tap * width + i]);
      out[i] = finish(sum, quads[i % 2], i / 2, limits);
    }
    return as<std::byte>(weights + tap_count * width);
#endif
  }
};

template <class Quad>
Status depthwise_helium(const Work& work) {
  return depthwise<HeliumBlock<Quad>>(work);
}

}  // namespace sprat::cortex_m

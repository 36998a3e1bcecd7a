// int8 depthwise convolution for the DSP extension, four channels at a time. Weights are int16, which saves
// widening them: a depthwise layer has few.
#pragma once

#include "kernels/cortex_m/depthwise.h"
#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

template <class Quad>
struct DspBlock {
  using Element = int8_t;
  static constexpr int32_t width = 4;

  SPRAT_INLINE static const std::byte* run(const int8_t* const* taps, int32_t tap_count, int32_t offset,
                                           const std::byte* packed, const OutputLimits& limits, int8_t* out) {
    const auto& quad = *as<Quad>(packed);
    const auto* weights = as<int16_t>(&quad + 1);
    const int8_t* const* end = taps + tap_count;
    int32_t s0 = quad.bias[0], s1 = quad.bias[1], s2 = quad.bias[2], s3 = quad.bias[3];
#if SPRAT_DSP && defined(__ARM_FEATURE_UNALIGNED)
    // The sums are in high registers. Beside a frame pointer, GCC otherwise runs out of low ones.
    uint32_t even, odd, w01, w23;
    asm("1: ldr %[odd], [%[taps]], #4\n"
        "ldrd %[w01], %[w23], [%[weights]], #8\n"
        "ldr %[odd], [%[odd], %[offset]]\n"
        "sxtb16 %[even], %[odd]\n"
        "sxtb16 %[odd], %[odd], ror #8\n"
        "smlabb %[s0], %[even], %[w01], %[s0]\n"
        "smlabt %[s1], %[odd], %[w01], %[s1]\n"
        "smlatb %[s2], %[even], %[w23], %[s2]\n"
        "smlatt %[s3], %[odd], %[w23], %[s3]\n"
        "cmp %[taps], %[end]\n"
        "bne 1b"
        : [s0] "+&h"(s0), [s1] "+&h"(s1), [s2] "+&h"(s2), [s3] "+&h"(s3), [taps] "+&r"(taps),
          [weights] "+&r"(weights), [even] "=&r"(even), [odd] "=&r"(odd), [w01] "=&r"(w01), [w23] "=&r"(w23)
        : [end] "r"(end), [offset] "r"(offset)
        : "cc", "memory");
#else
    for (; taps != end; ++taps, weights += width) {
      const int8_t* x = *taps + offset;
      s0 = multiply_add(s0, x[0], weights[0]);
      s1 = multiply_add(s1, x[1], weights[1]);
      s2 = multiply_add(s2, x[2], weights[2]);
      s3 = multiply_add(s3, x[3], weights[3]);
    }
#endif
    out[0] = finish(s0, quad, 0, limits);
    out[1] = finish(s1, quad, 1, limits);
    out[2] = finish(s2, quad, 2, limits);
    out[3] = finish(s3, quad, 3, limits);
    return as<std::byte>(weights);
  }
};

template <class Quad>
Status depthwise_dsp(const Work& work) {
  return depthwise<DspBlock<Quad>>(work);
}

}  // namespace sprat::cortex_m

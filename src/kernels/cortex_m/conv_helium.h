// int8 convolution for Helium, where one instruction adds 16 products to a scalar register. A quad's weights
// are [padded_depth / 16][4 outputs][16].
#pragma once

#include "kernels/cortex_m/conv.h"
#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

#if SPRAT_HELIUM
// In assembly, because GCC makes no tail-predicated loops. Loads and products alternate, so that they
// overlap.
SPRAT_INLINE int32x4_t quad_sums(const int8_t* x, const int8_t* weights, int32_t depth, const int32_t* bias) {
  int32x4_t sums;
  asm("ldm %[bias], {r0, r2, r4, r6}\n"
      "dlstp.8 lr, %[depth]\n"
      "1: vldrb.u8 q0, [%[x]], #16\n"
      "vldrb.u8 %q[w], [%[weights]], #16\n"
      "vmladava.s8 r0, q0, %q[w]\n"
      "vldrb.u8 %q[w], [%[weights]], #16\n"
      "vmladava.s8 r2, q0, %q[w]\n"
      "vldrb.u8 %q[w], [%[weights]], #16\n"
      "vmladava.s8 r4, q0, %q[w]\n"
      "vldrb.u8 %q[w], [%[weights]], #16\n"
      "vmladava.s8 r6, q0, %q[w]\n"
      "letp lr, 1b\n"
      "vmov %q[w][2], %q[w][0], r0, r4\n"
      "vmov %q[w][3], %q[w][1], r2, r6"
      : [w] "=&w"(sums), [x] "+&r"(x), [weights] "+&r"(weights)
      : [depth] "r"(depth), [bias] "r"(bias)
      : "r0", "r2", "r4", "r6", "lr", "q0", "memory");
  return sums;
}

template <class Quad>
SPRAT_INLINE void store_quad(int8_t* to, int32_t lanes, int32x4_t sums, const Quad& quad,
                             const OutputLimits& limits) {
  store_codes(to, steps_of(sums, quad), limits, vctp32q(static_cast<uint32_t>(lanes)));
}
#else
struct QuadSums {
  int32_t lanes[4];
  int32_t operator[](int lane) const { return lanes[lane]; }
};

inline QuadSums quad_sums(const int8_t* x, const int8_t* weights, int32_t depth, const int32_t* bias) {
  QuadSums sums = {{bias[0], bias[1], bias[2], bias[3]}};
  for (int32_t k = 0; k < depth; ++k) {
    for (int lane = 0; lane < 4; ++lane)
      sums.lanes[lane] = multiply_add(sums[lane], x[k], weights[k / 16 * 64 + lane * 16 + k % 16]);
  }
  return sums;
}
#endif

template <class Result, class Sums, class Quad>
SPRAT_INLINE void store_quad(Result* to, int32_t lanes, Sums sums, const Quad& quad,
                             const OutputLimits& limits) {
  for (int lane = 0; lane < lanes; ++lane) to[lane] = finish(sums[lane], quad, lane, limits);
}

// A quad's weights serve the whole batch while they are in the cache.
template <class Quad>
[[gnu::noinline]] const std::byte* multiply_helium(const ConvParams& p,
                                                   const Batch<int8_t, typename Quad::Result>& batch,
                                                   const std::byte* packed) {
  const OutputLimits limits = p.limits;
  const int32_t depth = p.depth;
  const int32_t result_stride = p.outputs;
  const int32_t stride = batch.stride;
  for (int32_t output = 0; output < batch.outputs; output += 4) {
    const auto& quad = *as<Quad>(packed);
    const int32_t lanes = lesser<int32_t>(4, batch.outputs - output);
    const int8_t* window = batch.windows;
    auto* result = batch.results + output;
    for (int32_t left = batch.count; left > 0; --left, window += stride, result += result_stride)
      store_quad(result, lanes, quad_sums(window, as<int8_t>(&quad + 1), depth, quad.bias), quad, limits);
    packed += sizeof(Quad) + 4 * static_cast<size_t>(p.padded_depth);
  }
  return packed;
}

template <class Quad>
Status conv_helium(const Work& work) {
  return convolve<int8_t, typename Quad::Result, multiply_helium<Quad>>(work);
}

}  // namespace sprat::cortex_m

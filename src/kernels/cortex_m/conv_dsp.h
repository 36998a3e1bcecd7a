// int8 convolution for the DSP extension, where one instruction adds two 16-bit products. A tile is two
// pixels by two outputs. A quad's weights are [2 tiles][padded_depth / 4][2 outputs][4], and `padded_depth`
// is a multiple of 8.
#pragma once

#include "kernels/cortex_m/conv.h"
#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

// Writes each four inputs as the int16 pairs (0, 2) and (1, 3), the order in which `sxtb16` takes weights
// apart. The other pixel's pairs go between them.
SPRAT_INLINE void widen_window(const int8_t* window, int32_t depth, uint32_t* to) {
  for (const int8_t* end = window + depth; window != end; window += 4, to += 4) {
#if SPRAT_DSP
    uint32_t word;
    __builtin_memcpy(&word, window, sizeof word);
    asm("sxtb16 %0, %1" : "=r"(to[0]) : "r"(word));
    asm("sxtb16 %0, %1, ror #8" : "=r"(to[2]) : "r"(word));
#else
    const auto half = [&](int i) { return uint32_t{static_cast<uint16_t>(int16_t{window[i]})}; };
    to[0] = half(0) | half(2) << 16;
    to[2] = half(1) | half(3) << 16;
#endif
  }
}

struct TileSums {
  int32_t first[2];  // The first pixel's two outputs.
  int32_t second[2];
};

SPRAT_INLINE TileSums tile_sums(const uint32_t* x, const uint32_t* end, const int8_t* weights,
                                const int32_t* bias) {
  int32_t a0 = bias[0], a1 = bias[1], b0 = a0, b1 = a1;
#if SPRAT_DSP
  // In assembly, because it takes twelve registers and compilers spill.
  uint32_t w0, w1, pair, xa, xb;
  asm("1:\n"
      ".rept 2\n"
      "ldrd %[w0], %[w1], [%[weights]], #8\n"
      "ldrd %[xa], %[xb], [%[x]], #8\n"
      "sxtb16 %[pair], %[w0]\n"
      "smlad %[a0], %[xa], %[pair], %[a0]\n"
      "smlad %[b0], %[xb], %[pair], %[b0]\n"
      "sxtb16 %[pair], %[w1]\n"
      "smlad %[a1], %[xa], %[pair], %[a1]\n"
      "smlad %[b1], %[xb], %[pair], %[b1]\n"
      "ldrd %[xa], %[xb], [%[x]], #8\n"
      "sxtb16 %[pair], %[w0], ror #8\n"
      "smlad %[a0], %[xa], %[pair], %[a0]\n"
      "smlad %[b0], %[xb], %[pair], %[b0]\n"
      "sxtb16 %[pair], %[w1], ror #8\n"
      "smlad %[a1], %[xa], %[pair], %[a1]\n"
      "smlad %[b1], %[xb], %[pair], %[b1]\n"
      ".endr\n"
      "cmp %[x], %[end]\n"
      "bne 1b"
      : [a0] "+&r"(a0), [a1] "+&r"(a1), [b0] "+&r"(b0), [b1] "+&r"(b1), [x] "+&r"(x),
        [weights] "+&r"(weights), [w0] "=&r"(w0), [w1] "=&r"(w1), [pair] "=&r"(pair), [xa] "=&r"(xa),
        [xb] "=&r"(xb)
      : [end] "r"(end)
      : "cc", "memory");
#else
  const auto add_pair = [](int32_t sum, uint32_t pair, const int8_t* w) {
    return multiply_add(multiply_add(sum, static_cast<int16_t>(pair), w[0]), static_cast<int16_t>(pair >> 16),
                        w[2]);
  };
  for (; x != end; x += 4, weights += 8) {
    a0 = add_pair(add_pair(a0, x[0], weights), x[2], weights + 1);
    b0 = add_pair(add_pair(b0, x[1], weights), x[3], weights + 1);
    a1 = add_pair(add_pair(a1, x[0], weights + 4), x[2], weights + 5);
    b1 = add_pair(add_pair(b1, x[1], weights + 4), x[3], weights + 5);
  }
#endif
  return {{a0, a1}, {b0, b1}};
}

// Adds four products to each of two sums. The inputs are as `widen_window` leaves them.
SPRAT_INLINE void add_products(int32_t* sums, const uint32_t (&pairs)[3], const int8_t* weights) {
#pragma GCC unroll 2
  for (int i = 0; i < 2; ++i, weights += 4) {
#if SPRAT_DSP
    uint32_t word;
    uint32_t pair;
    __builtin_memcpy(&word, weights, sizeof word);
    asm("sxtb16 %[pair], %[word]\n"
        "smlad %[sum], %[even], %[pair], %[sum]\n"
        "sxtb16 %[pair], %[word], ror #8\n"
        "smlad %[sum], %[odd], %[pair], %[sum]"
        : [sum] "+&r"(sums[i]), [pair] "=&r"(pair)
        : [word] "r"(word), [even] "r"(pairs[0]), [odd] "r"(pairs[2]));
#else
    for (int k = 0; k < 4; ++k)
      sums[i] = multiply_add(sums[i], static_cast<int16_t>(pairs[k % 2 * 2] >> (k / 2 * 16)), weights[k]);
#endif
  }
}

// A layer of one pixel, such as a linear one, has no partner for it. It widens as it goes, and needs no
// scratch.
template <class Quad>
[[gnu::noinline]] const std::byte* multiply_one_pixel(const ConvParams& p,
                                                      const Batch<int8_t, typename Quad::Result>& batch,
                                                      const std::byte* packed) {
  const int32_t depth = p.padded_depth;
  for (int32_t output = 0; output < batch.outputs; output += 4, packed += sizeof(Quad) + 4 * depth) {
    const auto& quad = *as<Quad>(packed);
    int32_t sums[4] = {quad.bias[0], quad.bias[1], quad.bias[2], quad.bias[3]};
    const int8_t* first = as<int8_t>(&quad + 1);
    const int8_t* second = first + 2 * depth;
    for (const int8_t* x = batch.windows; x != batch.windows + depth; x += 4, first += 8, second += 8) {
      uint32_t pairs[3];
      widen_window(x, 4, pairs);
      add_products(sums, pairs, first);
      add_products(sums + 2, pairs, second);
    }
#pragma GCC unroll 4
    for (int lane = 0; lane < 4; ++lane) {
      if (output + lane < batch.outputs)
        batch.results[output + lane] = finish(sums[lane], quad, lane, p.limits);
    }
  }
  return packed;
}

template <class Quad>
[[gnu::noinline]] const std::byte* multiply_dsp(const ConvParams& p,
                                                const Batch<int8_t, typename Quad::Result>& batch,
                                                const std::byte* packed) {
  if (p.batch == 1) return multiply_one_pixel<Quad>(p, batch, packed);
  const OutputLimits limits = p.limits;
  const int32_t depth = p.padded_depth;
  const int32_t outputs = batch.outputs;
  auto* wide = as_mutable<uint32_t>(batch.scratch);
  const std::byte* next = packed;
  for (int32_t pixel = 0; pixel < batch.count; pixel += 2) {
    // A last, odd pixel is its own partner.
    const int32_t partner = lesser(pixel + 1, batch.count - 1);
    widen_window(batch.windows + pixel * batch.stride, depth, wide);
    widen_window(batch.windows + partner * batch.stride, depth, wide + 1);
    auto* first = batch.results + pixel * p.outputs;
    auto* second = batch.results + partner * p.outputs;
    next = packed;
    for (int32_t output = 0; output < outputs; output += 4, next += sizeof(Quad) + 4 * depth) {
      const auto& quad = *as<Quad>(next);
#pragma GCC unroll 2
      for (int lane = 0; lane < 4; lane += 2) {
        const TileSums sums =
            tile_sums(wide, wide + depth, as<int8_t>(&quad + 1) + lane * depth, quad.bias + lane);
        *first++ = finish(sums.first[0], quad, lane, limits);
        *second++ = finish(sums.second[0], quad, lane, limits);
        if (output + lane + 1 == outputs) break;
        *first++ = finish(sums.first[1], quad, lane + 1, limits);
        *second++ = finish(sums.second[1], quad, lane + 1, limits);
        if (output + lane + 2 == outputs) break;
      }
    }
  }
  return next;
}

template <class Quad>
Status conv_dsp(const Work& work) {
  return convolve<int8_t, typename Quad::Result, multiply_dsp<Quad>>(work);
}

}  // namespace sprat::cortex_m

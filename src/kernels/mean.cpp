// The mean over the pixels of an image.
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// Both means add a few pixels at a time to sums in scratch, so that they read the image front to back.
constexpr ptrdiff_t pixels_a_pass = 8;

}  // namespace

Status mean_f32(const Work& work) {
  const auto p = params_of<MeanKernelParams>(work);
  const ptrdiff_t stride = p.channels * ptrdiff_t{4};
  const ptrdiff_t bytes = (work.channel_end - work.channel_begin) * ptrdiff_t{4};
  const std::byte* input = work.input + work.channel_begin * ptrdiff_t{4};
  // Two levels of sums keep the rounding error small on large images.
  constexpr ptrdiff_t pixels_a_block = 1024;
  std::byte* totals = work.scratch;
  std::byte* sums = totals + round_up(bytes, vector_bytes);
  for (ptrdiff_t at = 0; at < bytes; at += vector_bytes) store(totals + at, F32{});
  for (ptrdiff_t block = 0; block < p.pixels; block += pixels_a_block) {
    for (ptrdiff_t at = 0; at < bytes; at += vector_bytes) store(sums + at, F32{});
    for_pieces<pixels_a_pass>(block, least(pixels_a_block, p.pixels - block),
                              [=](ptrdiff_t first, ptrdiff_t pixels) __attribute__((always_inline)) {
                                for_pieces<vector_bytes>(
                                    0, bytes,
                                    [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
                                      F32 sum = {};
                                      SPRAT_UNROLL
                                      for (ptrdiff_t i = 0; i < pixels_a_pass; ++i) {
                                        if (i < pixels)
                                          sum += load_first<F32>(input + (first + i) * stride + at, count);
                                      }
                                      store(sums + at, load<F32>(sums + at) + sum);
                                    });
                              });
    for (ptrdiff_t at = 0; at < bytes; at += vector_bytes)
      store(totals + at, load<F32>(totals + at) + load<F32>(sums + at));
  }
  for (ptrdiff_t at = 0; at < bytes; at += vector_bytes) {
    store_first(work.output + work.channel_begin * ptrdiff_t{4} + at, load<F32>(totals + at) / p.scale,
                bytes - at);
  }
  return Status::ok;
}

Status mean_u8(const Work& work) {
  const auto p = params_of<MeanKernelParams>(work);
  const ptrdiff_t channels = work.channel_end - work.channel_begin;
  const std::byte* input = work.input + work.channel_begin;
  // Four vectors of sums for each vector of codes, in the order that interleaving leaves and narrowing
  // undoes.
  auto* sums = reinterpret_cast<I32*>(work.scratch);
  for (ptrdiff_t i = 0; i < 4 * ceil_div(channels, vector_bytes); ++i) sums[i] = I32{};
  for_pieces<2 * pixels_a_pass>(
      0, p.pixels, [=](ptrdiff_t first, ptrdiff_t pixels) __attribute__((always_inline)) {
        for_pieces<vector_bytes>(
            0, channels, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
              I16 halves[2] = {};
              SPRAT_UNROLL
              for (ptrdiff_t i = 0; i < 2 * pixels_a_pass; ++i) {
                if (i == pixels) break;
                const U8 codes = load_first<U8>(input + (first + i) * p.channels + at, count);
                halves[0] += bits_as<I16>(interleave<8, false>(codes, U8{}));
                halves[1] += bits_as<I16>(interleave<8, true>(codes, U8{}));
              }
              SPRAT_UNROLL
              for (ptrdiff_t half = 0; half < 2; ++half) {
                I32* pair = sums + at / lanes + 2 * half;
                pair[0] += bits_as<I32>(interleave<16, false>(bits_as<U8>(halves[half]), U8{}));
                pair[1] += bits_as<I32>(interleave<16, true>(bits_as<U8>(halves[half]), U8{}));
              }
            });
      });
  const CodePacker pack({.min_code = 0, .max_code = 255});
  for (ptrdiff_t at = 0; at < channels; at += vector_bytes) {
    const auto mean = [&](ptrdiff_t i) {
      const F32 real = to_float(sums[at / lanes + i] - p.sum_offset) * p.scale + p.offset;
      return rounded_within(real, -512, 512) + p.code_offset;
    };
    store_first(work.output + work.channel_begin + at, pack.join(mean(0), mean(1), mean(2), mean(3)),
                channels - at);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

// Max pooling, and the mean over an image.
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// The taps of one window that fall inside the input.
struct Taps {
  ptrdiff_t first;  // An input position.
  ptrdiff_t count;

  Taps(const Axis& axis, ptrdiff_t output) : first(output * axis.stride - axis.pad), count(axis.size) {
    if (first < 0) {
      const ptrdiff_t skipped = ceil_div(-first, axis.dilation);
      first += skipped * axis.dilation;
      count -= skipped;
    }
    if (first + (count - 1) * axis.dilation >= axis.input)
      count = ceil_div(most(axis.input - first, 0), axis.dilation);
  }
};

// `larger` gives the winner of two vectors. The lower bound is the first contender.
template <class V, class Larger>
Status max_pool(const Work& work, V low, V high, Larger larger) {
  const auto p = params_of<PoolParams>(work);
  constexpr ptrdiff_t element_bytes = sizeof(low[0]);
  const ptrdiff_t pixel_bytes = p.channels * element_bytes;
  const ptrdiff_t row_bytes = p.columns.input * pixel_bytes;
  const ptrdiff_t begin = work.channel_begin * element_bytes;
  const ptrdiff_t end = work.channel_end * element_bytes;
  const std::byte* input = work.input;
  std::byte* output = work.output;
  for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y) {
    const Taps rows(p.rows, y);
    const ptrdiff_t top = (rows.first - work.input_first_row) * row_bytes;
    for (ptrdiff_t x = 0; x < p.columns.output; ++x, output += pixel_bytes) {
      const Taps columns(p.columns, x);
      const std::byte* corner = input + (top + columns.first * pixel_bytes);
      // `Count` vectors share the loops over the taps.
      const auto pool = [&]<int Count>(ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
        V best[Count];
        SPRAT_UNROLL
        for (V& each : best) each = low;
        for (ptrdiff_t i = 0; i < rows.count; ++i) {
          const std::byte* tap = corner + i * p.rows.dilation * row_bytes + at;
          for (ptrdiff_t j = 0; j < columns.count; ++j, tap += p.columns.dilation * pixel_bytes) {
            SPRAT_UNROLL
            for (ptrdiff_t v = 0; v < Count; ++v)
              best[v] = larger(best[v], load_first<V>(tap + v * vector_bytes, count));
          }
        }
        SPRAT_UNROLL
        for (ptrdiff_t v = 0; v < Count; ++v)
          store_first(output + at + v * vector_bytes, min(high, best[v]), count);
      };
      ptrdiff_t at = begin;
      for (; at + 4 * sizeof(V) <= static_cast<size_t>(end); at += 4 * sizeof(V))
        pool.template operator()<4>(at, vector_bytes);
      for_pieces<vector_bytes>(at, end - at,
                               [&](ptrdiff_t first, ptrdiff_t count) __attribute__((always_inline)) {
                                 pool.template operator()<1>(first, count);
                               });
    }
  }
  return Status::ok;
}

}  // namespace

Status max_pool_f32(const Work& work) {
  const Clamp clamp(params_of<PoolParams>(work).range);
  // `max` keeps an old NaN, and the comparison makes a new one.
  return max_pool(work, clamp.low, clamp.high, [](F32 best, F32 x) {
    return bits_as<F32>(bits_as<I32>(max(x, best)) | (x != x));  // NOLINT(misc-redundant-expression)
  });
}

Status max_pool_u8(const Work& work) {
  const CodePacker pack(params_of<PoolParams>(work).range);
  return max_pool(work, pack.low, pack.high, [](U8 best, U8 x) { return max(best, x); });
}

// Both means add a few pixels at a time to sums in scratch, so that they read the image front to back.
constexpr ptrdiff_t pixels_a_pass = 8;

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
    store_first(work.output + work.channel_begin * ptrdiff_t{4} + at, load<F32>(totals + at) * p.scale,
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
      return round_to_int(min(real, splat<F32>(512.0F))) + p.code_offset;
    };
    store_first(work.output + work.channel_begin + at, pack.join(mean(0), mean(1), mean(2), mean(3)),
                channels - at);
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

// An 8-bit depthwise window of 3x3 that slides along a band of rows. Its three columns never leave the
// registers, and loading and interleaving overlap with the products.
#pragma once

#include "kernels/depthwise_columns.h"

namespace sprat::kernels::SPRAT_SET {

#if defined(__AVX2__) && !defined(SPRAT_VNNI)
// dot_quads, if each pair of bytes in b adds up to 128 at most. Each pair's products are multiplied by its 16
// bits of `factors`.
template <class V>
SPRAT_INLINE V dot_scaled_pairs(V sum, V a, V b, V factors) {
  const auto pairs = [&] { SPRAT_RETURN_INTRINSIC(V, maddubs_epi16, raw(a), raw(b)) };
  const auto quads = [&] { SPRAT_RETURN_INTRINSIC(V, madd_epi16, raw(pairs()), raw(factors)) };
  SPRAT_RETURN_INTRINSIC(V, add_epi32, raw(sum), raw(quads()))
}
#endif

// Adds the three columns' products to the sums of a band.
template <int Band, int Bytes, class Words>
SPRAT_INLINE void multiply_3x3(Words (&sums)[Band][4], [[maybe_unused]] const Words (&biases)[4],
                               const std::byte* block, const Column<Bytes>& left, const Column<Bytes>& middle,
                               const Column<Bytes>& right) {
  const std::byte* weights = block + 8 * sizeof(I32);
  const auto input = [&](ptrdiff_t tap, ptrdiff_t i) {
    return (tap == 0 ? left : tap == 1 ? middle : right).quarters[i % 4];
  };
#ifdef SPRAT_NEON
  // Arm has no operands in memory, so loads come in pairs, and ahead of their use.
  const auto load_biases = [&]() __attribute__((always_inline)) {
    unroll<Band>([&]<int Row>() __attribute__((always_inline)) {
      load_two<0>(sums[Row], block);
      load_two<2>(sums[Row], block);
    });
  };
  for_weights<12 * Band, Words>(weights, load_biases, [&]<int I>(Words taps) __attribute__((always_inline)) {
    Words& sum = sums[I / 12][I / 3 % 4];
    sum = dot(sum, input(I % 3, I / 3), taps);
    asm volatile("" : "+w"(sum));
  });
#elif defined(__AVX2__) && !defined(SPRAT_VNNI)
  // A vector at a time, as the columns take 12 of AVX2's 16 registers.
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 4; ++i) {
    Words sum = load<Words>(block + i * vector_bytes);
    SPRAT_UNROLL
    for (ptrdiff_t tap = 0; tap < 3; ++tap) {
      sum = dot_scaled_pairs(sum, input(tap, i), load<Words>(weights + (6 * i + tap) * vector_bytes),
                             load<Words>(weights + (6 * i + 3 + tap) * vector_bytes));
    }
    sums[0][i] = sum;
  }
#else
  // Tap by tap across all the sums, so that no instruction waits for the one before.
  SPRAT_UNROLL
  for (ptrdiff_t tap = 0; tap < 3; ++tap) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 4 * Band; ++i) {
      Words& sum = sums[i / 4][i % 4];
      sum = dot(tap == 0 ? biases[i % 4] : sum, input(tap, i),
                load<Words>(weights + (3 * i + tap) * vector_bytes));
    }
  }
#endif
}

template <int Pieces, int Index = 0>
SPRAT_INLINE void store_pieces(std::byte* to, ptrdiff_t apart, U8 codes, ptrdiff_t bytes) {
  store_first(to, piece<vector_bytes / Pieces, Index>(codes), bytes);
  if constexpr (Index + 1 < Pieces) store_pieces<Pieces, Index + 1>(to + apart, apart, codes, bytes);
}

// A block with too few channels for a vector cuts its row into `Pieces` stretches, which go through the
// vector's parts side by side. They are equally long, and so may overlap. `Whole` says that each part is
// full.
template <int Stride, int Pieces, bool Whole, bool Bounded = false, bool Rectified = false>
void slide_3x3(const Work& work, const Patch& patch) {
  constexpr int band = geometry.sliding_band(Stride);
  constexpr int piece_bytes = vector_bytes / Pieces;
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t stride = p.channels;
  const ptrdiff_t row_bytes = p.columns.output * stride;
  const ptrdiff_t next_row = patch.rows > 1 ? row_bytes : 0;
  const ptrdiff_t channels = Whole ? piece_bytes : patch.channels;
  const size_t width = p.columns.input;
  const ptrdiff_t apart = patch.pixels / Pieces;
  const std::byte* block = patch.weights;
  std::byte* output = work.output + (patch.y - work.row_begin) * row_bytes + patch.x * stride + patch.channel;
  const CodePacker<> pack(p.range);
  F32 scales[4];
  I32 biases[4];
  SPRAT_UNROLL
  for (ptrdiff_t j = 0; j < 4; ++j) {
    biases[j] = load<I32>(block + j * vector_bytes);
    scales[j] = load<F32>(block + (4 + j) * vector_bytes);
  }

  ptrdiff_t x = patch.x * Stride - p.columns.pad;
  GroupReader<vector_bytes, 4, band + 2> reader(work, patch, 0, Pieces == 1 ? most(x, 0) : x);
  const auto is_inside = [width](ptrdiff_t column)
                             __attribute__((always_inline)) { return static_cast<size_t>(column) < width; };
  const auto next = [&]() __attribute__((always_inline)) {
    const ptrdiff_t column = x++;
    if constexpr (Pieces == 1) {
      return __builtin_expect(is_inside(column), 1) ? reader.template next<Whole>()
                                                    : padding_column<vector_bytes, 4>(work);
    } else {
      const ptrdiff_t gap = apart * Stride;
      const auto inner = [&](const std::byte* from, ptrdiff_t step, int j) { return from + j * gap * step; };
      if (__builtin_expect(column >= 0 && is_inside(column + (Pieces - 1) * gap), 1))
        return reader.template next<Whole, Pieces>(inner);
      return reader.template next<Whole, Pieces>([&](const std::byte* from, ptrdiff_t step, int j) {
        return is_inside(column + j * gap) ? inner(from, step, j) : work.scratch;
      });
    }
  };
  ptrdiff_t pixels = patch.pixels - (Pieces - 1) * apart;
  // Computes a pixel, reading its new columns into the last one or two arguments, and says whether more
  // follow.
  const auto step = [&](const Column<vector_bytes>& left, Column<vector_bytes>& middle,
                        Column<vector_bytes>& right) __attribute__((always_inline)) {
    if constexpr (Stride == 2) middle = next();
    right = next();
    I32 sums[band][4];
    multiply_3x3(sums, biases, block, left, middle, right);
    // A band without its second row writes the first last, to the same place.
    unroll<band>([&]<int I>() __attribute__((always_inline)) {
      constexpr int row = band - 1 - I;
      const U8 codes = pack.template join<Rectified, Bounded>(
          rescale(sums[row][0], scales[0]), rescale(sums[row][1], scales[1]),
          rescale(sums[row][2], scales[2]), rescale(sums[row][3], scales[3]));
      store_pieces<Pieces>(output + row * next_row, apart * stride, codes, channels);
    });
    output += stride;
    return --pixels != 0;
  };
  Column<vector_bytes> a = next();
  Column<vector_bytes> b = Stride == 1 ? next() : Column<vector_bytes>{};
  Column<vector_bytes> c;
  while (step(a, b, c)) {
    // Where a move costs as much as a product, the columns change roles instead.
    if constexpr (vector_bytes == 16 && Whole) {
      if (!(Stride == 1 ? step(b, c, a) && step(c, a, b) : step(c, b, a))) break;
    } else {
      a = Stride == 1 ? b : c;
      b = c;
    }
  }
}

// Picks the version for a patch.
template <int Stride, int Pieces = 1>
SPRAT_INLINE void convolve_3x3(const Work& work, const Patch& patch) {
  constexpr int piece_bytes = vector_bytes / Pieces;
  if constexpr (piece_bytes > 16) {
    if (patch.channels <= piece_bytes / 2) return convolve_3x3<Stride, 2 * Pieces>(work, patch);
  }
  if (patch.channels != piece_bytes) return slide_3x3<Stride, Pieces, false>(work, patch);
  const auto& p = params_of<DepthwiseParams>(work);
  if constexpr (narrows_by_halves) {
    if (p.bounded == 0) return slide_3x3<Stride, Pieces, true>(work, patch);
  }
  (CodePacker<>(p.range).rectified ? slide_3x3<Stride, Pieces, true, true, true>
                                   : slide_3x3<Stride, Pieces, true, true>)(work, patch);
}

}  // namespace sprat::kernels::SPRAT_SET

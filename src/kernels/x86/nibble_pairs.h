// The inner loop of nibble_linear.cpp for many rows with AVX-512, whose 32 registers hold a block's weights.
#pragma once

#include "kernels/nibble_math.h"

namespace sprat::kernels::SPRAT_SET {

// One block of two rows. Each has its codes, its starting sum and its scale.
inline constexpr ptrdiff_t pair_bytes = 80;
inline constexpr bool pairs_have_starts = true;

// The two vectors of one row, and then of the other.
struct PairTotals {
  F32 vectors[4];

  SPRAT_INLINE F32 of_row(ptrdiff_t row, ptrdiff_t v) const { return vectors[2 * row + v]; }
};

SPRAT_INLINE void place_in_pair(std::byte* pair, ptrdiff_t row, const std::byte* staged, BlockPlace place) {
  pair += row * (pair_bytes / 2);
  __builtin_memcpy(pair, staged + place.codes, 32);
  __builtin_memcpy(pair + 32, staged + place.start, 4);
  __builtin_memcpy(pair + 36, staged + place.scale, 4);
}

template <bool ByGroups, int Pairs>
SPRAT_INLINE void multiply_pairs(const std::byte* codes, const I32 (&weights)[8][2], const F32 (&scales)[2],
                                 PairTotals* totals) {
  I32 sums[2 * Pairs][2];
  SPRAT_UNROLL
  for (ptrdiff_t row = 0; row < ptrdiff_t{2} * Pairs; ++row)
    sums[row][0] = sums[row][1] = splat<I32>(load<int32_t>(codes + row * (pair_bytes / 2) + 32));
  SPRAT_UNROLL
  for (ptrdiff_t step = 0; step < 8; ++step) {
    SPRAT_UNROLL
    for (ptrdiff_t row = 0; row < ptrdiff_t{2} * Pairs; ++row) {
      const I32 word = splat<I32>(load<int32_t>(codes + row * (pair_bytes / 2) + 4 * step));
      sums[row][0] = add_products(sums[row][0], word, weights[step][0]);
      sums[row][1] = add_products(sums[row][1], word, weights[step][1]);
    }
  }
  SPRAT_UNROLL
  for (int i = 0; i < 4 * Pairs; ++i) {
    F32& total = totals[i / 4].vectors[i % 4];
    const F32 scale =
        ByGroups ? scales[i % 2] * load<float>(codes + i / 2 * (pair_bytes / 2) + 36) : scales[i % 2];
    total = multiply_add(total_of(sums[i / 2][i % 2]), scale, total);
  }
}

// Adds one block of one panel to the totals of each pair of rows, and returns the end of the pairs' codes.
template <bool ByGroups>
SPRAT_INLINE const std::byte* add_block_to_pairs(const std::byte* pairs, const std::byte* block,
                                                 const F32 (&scales)[2], PairTotals* totals,
                                                 const PairTotals* end) {
  I32 weights[8][2];
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 8; ++i) {
    const U8 bytes = load<U8>(block + i * vector_bytes);
    weights[i / 2 * 2][i % 2] = bits_as<I32>(bytes & 15);
    weights[i / 2 * 2 + 1][i % 2] = bits_as<I32>(bytes >> 4);
  }
  prefetch(block + ptrdiff_t{16} * vector_bytes, ptrdiff_t{9} * vector_bytes);
  // Two pairs at a time, or a product would wait for the one before.
  for (; end - totals >= 2; totals += 2, pairs += 2 * pair_bytes)
    multiply_pairs<ByGroups, 2>(pairs, weights, scales, totals);
  if (totals == end) return pairs;
  multiply_pairs<ByGroups, 1>(pairs, weights, scales, totals);
  return pairs + pair_bytes;
}

}  // namespace sprat::kernels::SPRAT_SET

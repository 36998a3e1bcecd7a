// The inner loop of nibble_linear.cpp where a load can broadcast.
#pragma once

#include "kernels/product_params.h"
#include "kernels/simd/small_pairs.h"

namespace sprat::kernels::SPRAT_SET {

// Without a dot product instruction, a lane keeps two 16-bit sums. Each has 16 products of a code and a
// weight from -8 to 7 in the end, so it fits, and may wrap on the way.
template <class V>
SPRAT_INLINE V add_products(V sums, V codes, V weights) {
  if constexpr (geometry.dot_product) {
#ifdef __wasm_relaxed_simd__
    return dot_small_quads(sums, weights, codes);
#else
    return dot_quads(sums, weights, codes);
#endif
  } else {
    return dot_small_pairs(sums, weights, codes);
  }
}

SPRAT_INLINE F32 total_of(I32 sums) { return to_float(geometry.dot_product ? sums : sum_of_halves(sums)); }

// Adds one block of one panel to the totals.
template <bool ByGroups, int Rows>
SPRAT_INLINE void add_block(const std::byte* const (&rows)[Rows], BlockPlace place, const std::byte* weights,
                            const F32* scales, F32 (&totals)[Rows][2]) {
  I32 sums[Rows][2];
  SPRAT_UNROLL
  for (int r = 0; r < Rows; ++r) sums[r][0] = sums[r][1] = splat<I32>(load<int32_t>(rows[r] + place.start));
  SPRAT_UNROLL
  for (ptrdiff_t step = 0; step < 8; ++step) {
    I32 nibbles[2];
    SPRAT_UNROLL
    for (int v = 0; v < 2; ++v) {
      const auto words = load<Vec<uint16_t>>(weights + (step / 2 * 2 + v) * vector_bytes);
      nibbles[v] = bits_as<I32>(step % 2 == 0 ? words : words >> 4) & hoisted(splat<I32>(0x0f0f0f0f));
    }
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const I32 codes = splat<I32>(load<int32_t>(rows[r] + place.codes + 4 * step));
      sums[r][0] = add_products(sums[r][0], codes, nibbles[0]);
      sums[r][1] = add_products(sums[r][1], codes, nibbles[1]);
    }
    // Keeps the compiler from holding the words for the next step, in registers that it does not have.
    if constexpr (Rows > 1) asm volatile("" ::: "memory");
  }
  SPRAT_UNROLL
  for (int i = 0; i < 2 * Rows; ++i) {
    const F32 scale = ByGroups ? scales[i % 2] * load<float>(rows[i / 2] + place.scale) : scales[i % 2];
    totals[i / 2][i % 2] = multiply_add(total_of(sums[i / 2][i % 2]), scale, totals[i / 2][i % 2]);
  }
}

}  // namespace sprat::kernels::SPRAT_SET

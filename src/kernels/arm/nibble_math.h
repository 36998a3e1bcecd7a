// The inner loops of nibble_linear.cpp for arm64: one for a lone row, and one for pairs of rows. As in
// tile_math.h, volatile assembly fixes the order, so that neighbouring instructions add to different sums.
//
// A block of a panel is eight vectors. With `sdot` or plain NEON, vector 2s + v has word s of four outputs.
// With i8mm, vector 4s + v has words 2s and 2s + 1 of two outputs.
#pragma once

#include "kernels/product_params.h"
#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// One block of two rows: their codes, and then the scale of each, twice.
inline constexpr ptrdiff_t pair_bytes = 80;
inline constexpr bool pairs_have_starts = false;

// A block's weights for many rows: the low and the high nibbles of each vector, less 8.
struct Unpacked {
  U8 nibbles[8][2];

  SPRAT_INLINE explicit Unpacked(const std::byte* block) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 8; ++i) {
      const U8 bytes = load<U8>(block + i * vector_bytes);
      nibbles[i][0] = (bytes & 15) - 8;
      nibbles[i][1] = (bytes >> 4) - 8;
    }
  }
  SPRAT_INLINE U8 operator()(int vector, int high) const { return nibbles[vector][high]; }
};

// For one row, which uses each nibble once.
struct Packed {
  U8 bytes[8];

  SPRAT_INLINE explicit Packed(const std::byte* block) {
    load_two<0>(bytes, block);
    load_two<2>(bytes, block);
    load_two<4>(bytes, block);
    load_two<6>(bytes, block);
  }
  SPRAT_INLINE U8 operator()(int vector, int high) const {
    return high != 0 ? bytes[vector] >> 4 : bytes[vector] & 15;
  }
};

template <int Count>
SPRAT_INLINE void clear_sums(I32 (&sums)[Count]) {
  SPRAT_UNROLL
  for (I32& sum : sums) asm volatile("movi %0.2d, #0" : "=w"(sum));
}

#ifdef __ARM_FEATURE_MATMUL_INT8

// Each vector has two outputs of one row, and then of the other.
struct PairTotals {
  F32 vectors[4];

  SPRAT_INLINE static F32 halves(F32 a, F32 b, bool high) {
    return high ? __builtin_shufflevector(a, b, 2, 3, 6, 7) : __builtin_shufflevector(a, b, 0, 1, 4, 5);
  }
  SPRAT_INLINE static F32 for_vector(const F32 (&outputs)[2], int i) {
    return halves(outputs[i / 2], outputs[i / 2], i % 2 != 0);
  }
  SPRAT_INLINE static F32 by_rows(F32 x, F32 rows, int /*vector*/) { return x * rows; }
  SPRAT_INLINE F32 of_row(int row, ptrdiff_t v) const {
    return halves(vectors[2 * v], vectors[2 * v + 1], row != 0);
  }
};

// The rows take turns by eight codes.
SPRAT_INLINE void place_codes(std::byte* pair, ptrdiff_t row, const std::byte* codes) {
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 4; ++i) store(pair + 16 * i + 8 * row, load<uint64_t>(codes + 8 * i));
}

SPRAT_INLINE void add_products(I32 (&sums)[2], const std::byte* codes, const Packed& weights) {
  U8 eights[4];
  SPRAT_UNROLL
  for (ptrdiff_t i = 0; i < 4; ++i)
    eights[i] = bits_as<U8>(splat<Vec<uint64_t>>(load<uint64_t>(codes + 8 * i)));
  I32 halves[4];  // Two lanes for each output.
  clear_sums(halves);
  SPRAT_UNROLL
  for (int i = 0; i < 16; ++i) {
    asm volatile("sdot %0.4s, %1.16b, %2.16b"
                 : "+w"(halves[i % 4])
                 : "w"(eights[i / 4]), "w"(weights(i / 8 * 4 + i % 4, i / 4 % 2)));
  }
  sums[0] += vpaddq_s32(halves[0], halves[1]);
  sums[1] += vpaddq_s32(halves[2], halves[3]);
}

SPRAT_INLINE void multiply_pair(I32 (&sums)[4], const std::byte* pair, const Unpacked& weights) {
  U8 codes[4];
  load_two<0>(codes, pair);
  load_two<2>(codes, pair);
  clear_sums(sums);
  SPRAT_UNROLL
  for (int i = 0; i < 16; ++i) {
    asm volatile("smmla %0.4s, %1.16b, %2.16b"
                 : "+w"(sums[i % 4])
                 : "w"(codes[i / 4]), "w"(weights(i / 8 * 4 + i % 4, i / 4 % 2)));
  }
}

#else

// The two vectors of one row, and then of the other.
struct PairTotals {
  F32 vectors[4];

  SPRAT_INLINE static F32 for_vector(const F32 (&outputs)[2], int i) { return outputs[i % 2]; }
  SPRAT_INLINE static F32 by_rows(F32 x, F32 rows, int vector) { return x * rows[vector & 2]; }
  SPRAT_INLINE F32 of_row(ptrdiff_t row, ptrdiff_t v) const { return vectors[2 * row + v]; }
};

SPRAT_INLINE void place_codes(std::byte* pair, ptrdiff_t row, const std::byte* codes) {
  __builtin_memcpy(pair + 32 * row, codes, 32);
}

#ifdef __ARM_FEATURE_DOTPROD
// Its own function, since Clang's lambdas do not capture what only an `asm` names.
template <int Lane>
SPRAT_INLINE void add_dots(I32& sums, U8 factors, U8 words) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(factors), "w"(words), "i"(Lane));
}
#endif

// Two sums for each row, whose codes lie together. With `Fresh` they start from zero.
template <bool Fresh = false, int Sums, class Weights>
SPRAT_INLINE void add_products(I32 (&sums)[Sums], const std::byte* codes, const Weights& weights) {
#ifdef __ARM_FEATURE_DOTPROD
  U8 words[Sums];
  load_two<0>(words, codes);
  load_two<2>(words, codes);
  if constexpr (Fresh) clear_sums(sums);
  unroll<8>([&]<int Word>() __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int i = 0; i < Sums; ++i)
      add_dots<Word % 4>(sums[i], weights(Word / 2 * 2 + i % 2, Word % 2), words[i / 2 * 2 + Word / 4]);
  });
#else
  // Four 16-bit lanes for each output. Each takes 8 products of at most 128 * 15, so two of them still fit.
  I16 quarters[Sums][2];
  const auto four_codes = [&](ptrdiff_t row, ptrdiff_t word) {
    return bits_as<I16>(splat<I32>(load<int32_t>(codes + 32 * row + 4 * word)));
  };
  I16 fours[2][Sums / 2];
  SPRAT_UNROLL
  for (int row = 0; row < Sums / 2; ++row) fours[0][row] = four_codes(row, 0);
  unroll<8>([&]<int Word>() __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int row = 0; row < Sums / 2 && Word < 7; ++row)
      fours[(Word + 1) % 2][row] = four_codes(row, Word + 1);
    SPRAT_UNROLL
    for (int i = 0; i < Sums; ++i) {
      const U8 factors = weights(Word / 2 * 2 + i % 2, Word % 2);
      multiply_half<false, Word != 0>(quarters[i][0], factors, fours[Word % 2][i / 2]);
      multiply_half<true, Word != 0>(quarters[i][1], factors, fours[Word % 2][i / 2]);
    }
  });
  SPRAT_UNROLL
  for (int i = 0; i < Sums; ++i) {
    const I16 halves = vpaddq_s16(quarters[i][0], quarters[i][1]);
    sums[i] = Fresh ? vpaddlq_s16(halves) : vpadalq_s16(sums[i], halves);
  }
#endif
}

SPRAT_INLINE void multiply_pair(I32 (&sums)[4], const std::byte* pair, const Unpacked& weights) {
  add_products<true>(sums, pair, weights);
}

#endif

SPRAT_INLINE void place_in_pair(std::byte* pair, ptrdiff_t row, const std::byte* staged, BlockPlace place) {
  place_codes(pair, row, staged + place.codes);
  store(pair + 64 + 8 * row, splat<Vec<uint32_t, 8>>(load<uint32_t>(staged + place.scale)));
}

// Adds one block of one panel to the totals of a lone row.
template <bool ByGroups>
SPRAT_INLINE void add_block(const std::byte* const (&rows)[1], BlockPlace place, const std::byte* block,
                            const F32* scales, F32 (&totals)[1][2]) {
  const I32 start = splat<I32>(load<int32_t>(rows[0] + place.start));
  I32 sums[] = {start, start};
  add_products(sums, rows[0] + place.codes, Packed(block));
  SPRAT_UNROLL
  for (int v = 0; v < 2; ++v) {
    const F32 scale = ByGroups ? scales[v] * load<float>(rows[0] + place.scale) : scales[v];
    totals[0][v] = multiply_add(to_float(sums[v]), scale, totals[0][v]);
  }
}

// The same for each pair of rows. Here taking 8 from the weights costs less than starting sums do. Returns
// the end of the pairs' codes.
template <bool ByGroups>
SPRAT_INLINE const std::byte* add_block_to_pairs(const std::byte* pairs, const std::byte* block,
                                                 const F32 (&scales)[2], PairTotals* totals,
                                                 const PairTotals* end) {
  const Unpacked weights(block);
  do {
    I32 sums[4];
    multiply_pair(sums, pairs, weights);
    PairTotals next = *totals;
    SPRAT_UNROLL
    for (I32& sum : sums) asm volatile("scvtf %0.4s, %0.4s" : "+w"(sum));
    SPRAT_UNROLL
    for (int i = 0; i < 4; ++i) {
      F32 scale = PairTotals::for_vector(scales, i);
      if constexpr (ByGroups) scale = PairTotals::by_rows(scale, load<F32>(pairs + 64), i);
      asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(next.vectors[i]) : "w"(sums[i]), "w"(scale));
    }
    *totals = next;
    pairs += pair_bytes;
  } while (++totals != end);
  return pairs;
}

}  // namespace sprat::kernels::SPRAT_SET

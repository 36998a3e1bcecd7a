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

// A block's weights for many rows: the low and the high nibbles of each vector, less 8.
struct Unpacked {
  U8 nibbles[8][2];

  SPRAT_INLINE explicit Unpacked(const Packed& block) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 8; ++i) {
#ifdef __ARM_FEATURE_MATMUL_INT8
      // Times 16, which takes fewer operations. The conversion to float divides by it.
      nibbles[i][0] = (block.bytes[i] ^ 0x88) << 4;
      nibbles[i][1] = (block.bytes[i] ^ 0x88) & 0xf0;
#else
      nibbles[i][0] = (block.bytes[i] & 15) - 8;
      nibbles[i][1] = (block.bytes[i] >> 4) - 8;
#endif
    }
  }
  SPRAT_INLINE U8 operator()(int vector, int high) const { return nibbles[vector][high]; }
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

#define SPRAT_FOR_SUMS(line) ".irp sum, 4, 5, 6, 7\n" line "\n.endr\n"
#define SPRAT_MULTIPLY(codes, a, b, c, d)                                                                 \
  "smmla v4.4s, " codes ".16b, %" a ".16b\n smmla v5.4s, " codes ".16b, %" b ".16b\n smmla v6.4s, " codes \
  ".16b, %" c ".16b\n smmla v7.4s, " codes ".16b, %" d ".16b\n"

// Adds one block to each pair's totals, and leaves `pair` after their codes. It is one statement, as only
// named registers can be loaded four at a time. v0 to v3 hold the codes and then the totals, and v4 to v7 the
// sums.
template <bool ByGroups>
SPRAT_INLINE void add_to_pairs(const std::byte*& pair, PairTotals* totals, const PairTotals* end,
                               const Unpacked& w, const F32 (&scales)[4]) {
  // clang-format off
  asm volatile(
      "1: ld1 {v0.16b, v1.16b, v2.16b, v3.16b}, [%0], %2\n"
      SPRAT_FOR_SUMS("movi v\\sum\\().2d, #0")
      SPRAT_MULTIPLY("v0", "9", "10", "11", "12")
      SPRAT_MULTIPLY("v1", "13", "14", "15", "16")
      SPRAT_MULTIPLY("v2", "17", "18", "19", "20")
      SPRAT_MULTIPLY("v3", "21", "22", "23", "24")
      SPRAT_FOR_SUMS("scvtf v\\sum\\().4s, v\\sum\\().4s, #4")
      ".if %c4\n ldur q0, [%0, #-16]\n"
      SPRAT_FOR_SUMS("fmul v\\sum\\().4s, v\\sum\\().4s, v0.4s")
      ".endif\n"
      "ld1 {v0.4s, v1.4s, v2.4s, v3.4s}, [%1]\n"
      "fmla v0.4s, v4.4s, %5.4s\n fmla v1.4s, v5.4s, %6.4s\n"
      "fmla v2.4s, v6.4s, %7.4s\n fmla v3.4s, v7.4s, %8.4s\n"
      "st1 {v0.4s, v1.4s, v2.4s, v3.4s}, [%1], #64\n"
      "cmp %1, %3\n b.ne 1b"
      : "+&r"(pair), "+&r"(totals)
      : "r"(pair_bytes), "r"(end), "i"(int{ByGroups}),
        "w"(scales[0]), "w"(scales[1]), "w"(scales[2]), "w"(scales[3]),
        "w"(w(0, 0)), "w"(w(1, 0)), "w"(w(2, 0)), "w"(w(3, 0)),
        "w"(w(0, 1)), "w"(w(1, 1)), "w"(w(2, 1)), "w"(w(3, 1)),
        "w"(w(4, 0)), "w"(w(5, 0)), "w"(w(6, 0)), "w"(w(7, 0)),
        "w"(w(4, 1)), "w"(w(5, 1)), "w"(w(6, 1)), "w"(w(7, 1))
      : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "cc", "memory");
  // clang-format on
}

#undef SPRAT_FOR_SUMS
#undef SPRAT_MULTIPLY

#else

// The two vectors of one row, and then of the other.
struct PairTotals {
  F32 vectors[4];

  SPRAT_INLINE static F32 for_vector(const F32 (&outputs)[2], int i) { return outputs[i % 2]; }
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

// Adds one block to each pair's totals, and leaves `pair` after their codes.
template <bool ByGroups>
SPRAT_INLINE void add_to_pairs(const std::byte*& pair, PairTotals* totals, const PairTotals* end,
                               const Unpacked& weights, const F32 (&scales)[4]) {
  do {
    I32 sums[4];
    add_products<true>(sums, pair, weights);
    PairTotals next = *totals;
    SPRAT_UNROLL
    for (I32& sum : sums) asm volatile("scvtf %0.4s, %0.4s" : "+w"(sum));
    SPRAT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const F32 scale = ByGroups ? scales[i] * load<F32>(pair + 64)[i & 2] : scales[i];
      asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(next.vectors[i]) : "w"(sums[i]), "w"(scale));
    }
    *totals = next;
    pair += pair_bytes;
  } while (++totals != end);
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
  const Unpacked weights{Packed(block)};
  F32 for_vectors[4];
  SPRAT_UNROLL
  for (int i = 0; i < 4; ++i) for_vectors[i] = PairTotals::for_vector(scales, i);
  add_to_pairs<ByGroups>(pairs, totals, end, weights, for_vectors);
  return pairs;
}

}  // namespace sprat::kernels::SPRAT_SET

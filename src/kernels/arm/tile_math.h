// The inner loops of tiles.h for arm64. Instructions are volatile assembly, which fixes their order and
// leaves the registers to the compiler: in-order cores need each load well before its use.
#pragma once

#include <type_traits>

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

// Loading each row's biases takes half the instructions of copying them.
template <int Vectors, int Rows, class V>
SPRAT_INLINE void start_sums(V (&sums)[Rows][Vectors], const Panel& panel) {
  finish_stores();
  SPRAT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    load_two<0>(sums[r], panel.biases);
    load_two<2>(sums[r], panel.biases);
  }
}

// A vector of each row holds four steps, and `Step::accumulate<Lane>` multiplies by one of them.
template <class Step>
struct ByLane {
  using Sum = typename Step::Sum;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors == 4 ? 5 : vectors == 3 ? 6 : 8; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(Sum (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, const Panel& panel) {
    start_sums(sums, panel);
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* at = product.input + product.run_offsets[run];
      for (const std::byte* end = at + 16 * (product.steps >> 2); at != end; at += 16)
        add_steps<4>(sums, rows, at, weights);
      if ((product.steps & 2) != 0) {
        add_steps<2>(sums, rows, at, weights);
        at += 8;
      }
      if ((product.steps & 1) != 0) add_steps<1>(sums, rows, at, weights);
    } while (++run != product.runs);
  }

 private:
  template <int Steps, int Vectors, int Rows>
  SPRAT_INLINE static void add_steps(Sum (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                     const std::byte* at, const std::byte*& weights) {
    Sum words[Rows];
    const auto load_words = [&]() __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        if constexpr (Steps == 4) {
          asm volatile("ldr %q0, [%1, %2]" : "=w"(words[r]) : "r"(at), "r"(rows[r]));
        } else if constexpr (Steps == 2) {
          asm volatile("ldr %d0, [%1, %2]" : "=w"(words[r]) : "r"(at), "r"(rows[r]));
        } else {
          asm volatile("ldr %s0, [%1, %2]" : "=w"(words[r]) : "r"(at), "r"(rows[r]));
        }
      }
    };
    for_weights<Steps * Vectors, Sum>(
        weights, load_words, [&]<int I>(Sum column) __attribute__((always_inline)) {
          Step::template accumulate<I / Vectors, I % Vectors>(sums, words, column);
        });
  }
};

struct FloatStep {
  using Sum = F32;
  template <int Lane, int V, int Vectors, int Rows>
  SPRAT_INLINE static void accumulate(F32 (&sums)[Rows][Vectors], const F32 (&words)[Rows], F32 weights) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r)
      asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums[r][V]) : "w"(weights), "w"(words[r]), "i"(Lane));
  }
};

struct PairStep {
  using Sum = I32;
  template <int Lane, int V, int Vectors, int Rows>
  SPRAT_INLINE static void accumulate(I32 (&sums)[Rows][Vectors], const I32 (&words)[Rows], I32 weights) {
    const I16 pairs = bits_as<I16>(weights);
    add_half<2 * Lane, V>(sums, words, vuzp1q_s16(pairs, pairs));
    add_half<2 * Lane + 1, V>(sums, words, vuzp2q_s16(pairs, pairs));
  }

  template <int Half, int V, int Vectors, int Rows>
  SPRAT_INLINE static void add_half(I32 (&sums)[Rows][Vectors], const I32 (&words)[Rows], I16 weights) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r)
      asm volatile("smlal %0.4s, %1.4h, %2.h[%3]"
                   : "+w"(sums[r][V])
                   : "w"(weights), "x"(words[r]), "i"(Half));
  }
};

struct DotStep {
  using Sum = I32;
  template <int Lane, int V, int Vectors, int Rows>
  SPRAT_INLINE static void accumulate(I32 (&sums)[Rows][Vectors], const I32 (&words)[Rows], I32 weights) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r)
      asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                   : "+w"(sums[r][V])
                   : "w"(weights), "w"(words[r]), "i"(Lane));
  }
};

// Plain NEON. A step is two rows of the panel, each with two bytes for an output. Their products are 16 bits
// wide, and with `PairsFit` are added to each other before they are widened.
template <bool PairsFit>
struct Widening {
  using Sum = I32;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors == 4 ? 5 : 6; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, const Panel& panel) {
    start_sums(sums, panel);
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* at = product.input + product.run_offsets[run];
      const std::byte* end = at + 4 * product.steps;
      do {
        add_step(sums, rows, at, weights);
        weights += ptrdiff_t{Vectors} * weight_bytes;
        at += 4;
      } while (at != end);
    } while (++run != product.runs);
  }

 private:
  template <int Vectors, int Rows>
  SPRAT_INLINE static void add_step(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const std::byte* at, const std::byte* weights) {
    const auto load_pairs = [&](int r) {
      return vld2q_dup_s16(reinterpret_cast<const int16_t*>(at + rows[r]));
    };
    int16x8x2_t pairs = load_pairs(0);
    // The step's 2 * Vectors halves of a register: first every output's first pair, then its second.
    U8 columns[Vectors];
    load_two<0>(columns, weights);
    load_two<2>(columns, weights);
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      I16 products[Vectors];
      const auto widen_products = [&]() __attribute__((always_inline)) {
        SPRAT_UNROLL
        for (int v = 0; v < Vectors; ++v)
          asm volatile("sadalp %0.4s, %1.8h" : "+w"(sums[r][v]) : "w"(products[v]));
      };
      unroll<2 * Vectors>([&]<int I>() __attribute__((always_inline)) {
        if constexpr (I == Vectors && !PairsFit) widen_products();
        multiply_half<I % 2 != 0, PairsFit && I >= Vectors>(products[I % Vectors], columns[I / 2],
                                                            pairs.val[I / Vectors]);
      });
      if (r + 1 < Rows) pairs = load_pairs(r + 1);
      widen_products();
    }
  }
};

// i8mm multiplies two rows by two outputs, two steps at a time.
struct TwoByTwo {
  using Sum = I32;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 2;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors >= 3 ? 6 : 8; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, const Panel& panel) {
    constexpr int pairs = (Rows + 1) / 2;
    finish_stores();
    I32 blocks[pairs][2 * Vectors];
    const std::byte* biases = panel.biases;
    SPRAT_UNROLL
    for (int i = 0; i < 2 * Vectors; ++i) {
      asm volatile("ld1r {%0.2d}, [%1], #8" : "=w"(blocks[0][i]), "+r"(biases));
      SPRAT_UNROLL
      for (int p = 1; p < pairs; ++p) blocks[p][i] = blocks[0][i];
    }
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* from[Rows];
      SPRAT_UNROLL
      for (int r = 0; r < Rows; ++r) from[r] = product.input + product.run_offsets[run] + rows[r];
      const std::byte* end = weights + product.steps * Vectors * weight_bytes;
      do {
        add_steps(blocks, from, weights);
      } while (weights != end);
    } while (++run != product.runs);
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      const int r = i / Vectors;
      const U8 left = bits_as<U8>(blocks[r / 2][2 * (i % Vectors)]);
      const U8 right = bits_as<U8>(blocks[r / 2][2 * (i % Vectors) + 1]);
      sums[r][i % Vectors] =
          bits_as<I32>(r % 2 == 0 ? interleave<64, false>(left, right) : interleave<64, true>(left, right));
    }
  }

 private:
  template <int Pairs, int Blocks, int Rows>
  SPRAT_INLINE static void add_steps(I32 (&blocks)[Pairs][Blocks], const std::byte* (&from)[Rows],
                                     const std::byte*& weights) {
    I32 inputs[Pairs];
    const auto load_inputs = [&]() __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (int r = 0; r < Rows; r += 2)
        asm volatile("ldr %d0, [%1], #8" : "=w"(inputs[r / 2]), "+r"(from[r]));
      SPRAT_UNROLL
      for (int r = 1; r < Rows; r += 2)
        asm volatile("ld1 {%0.d}[1], [%1], #8" : "+w"(inputs[r / 2]), "+r"(from[r]));
    };
    for_weights<Blocks, I32>(weights, load_inputs, [&]<int I>(I32 column) __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (int p = 0; p < Pairs; ++p) add_block(blocks[p][I], inputs[p], column);
    });
  }

  SPRAT_INLINE static void add_block(I32& block, I32 inputs, I32 weights) {
    asm volatile("usmmla %0.4s, %1.16b, %2.16b" : "+w"(block) : "w"(inputs), "w"(weights));
  }
};

using FloatMath = ByLane<FloatStep>;
using PairMath = ByLane<PairStep>;
using CodeMath = std::conditional_t<geometry.widening_dot, Widening<false>,
                                    std::conditional_t<geometry.weight_word == 8, TwoByTwo, ByLane<DotStep>>>;

}  // namespace sprat::kernels::SPRAT_SET

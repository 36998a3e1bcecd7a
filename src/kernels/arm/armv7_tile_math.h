// The inner loops of tiles.h for 32-bit Arm. A load takes no offset here but can advance its pointer, so each
// row has a pointer of its own.
#pragma once

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

// `Step` gives the type Sum, most_rows, load_weights, and accumulate(sums, word, columns) for one row.
template <class Step>
struct RowByRow {
  using Sum = typename Step::Sum;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t /*vectors*/) { return Step::most_rows; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(Sum (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, const Panel& panel) {
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = load<Sum>(panel.biases + i / Rows * sizeof(Sum));
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* from[Rows];
      SPRAT_UNROLL
      for (int r = 0; r < Rows; ++r) from[r] = product.input + product.run_offsets[run] + rows[r];
      const std::byte* end = weights + product.steps * Vectors * weight_bytes;
      do {
        Sum columns[Vectors];
        SPRAT_UNROLL
        for (int v = 0; v < Vectors; ++v, weights += weight_bytes) columns[v] = Step::load_weights(weights);
        SPRAT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          Step::accumulate(sums[r], from[r], columns);
          from[r] += 4;
          asm("" : "+r"(from[r]));  // Or the compiler adds a shared index to each.
        }
      } while (weights != end);
    } while (++run != product.runs);
  }
};

struct FloatStep {
  using Sum = F32;
  static constexpr int most_rows = 6;
  SPRAT_INLINE static F32 load_weights(const std::byte* address) { return load<F32>(address); }
  template <int Vectors>
  SPRAT_INLINE static void accumulate(F32 (&sums)[Vectors], const std::byte* word,
                                      const F32 (&columns)[Vectors]) {
    const F32 input = vld1q_dup_f32(reinterpret_cast<const float*>(word));
    SPRAT_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = multiply_add(input, columns[v], sums[v]);
  }
};

struct PairStep {
  using Sum = I32;
  static constexpr int most_rows = 4;
  // Every output's first weight, and then its second.
  SPRAT_INLINE static I32 load_weights(const std::byte* address) {
    const int16x4x2_t halves = vld2_s16(reinterpret_cast<const int16_t*>(address));
    return bits_as<I32>(vcombine_s16(halves.val[0], halves.val[1]));
  }
  template <int Vectors>
  SPRAT_INLINE static void accumulate(I32 (&sums)[Vectors], const std::byte* word,
                                      const I32 (&columns)[Vectors]) {
    const int16x4x2_t pair = vld2_dup_s16(reinterpret_cast<const int16_t*>(word));
    SPRAT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto weights = bits_as<int16x8_t>(columns[v]);
      sums[v] = vmlal_s16(vmlal_s16(sums[v], vget_low_s16(weights), pair.val[0]), vget_high_s16(weights),
                          pair.val[1]);
    }
  }
};

// The same layout and arithmetic as arm64's Widening.
template <bool PairsFit>
struct ByteStep {
  using Sum = I32;
  static constexpr int most_rows = 4;
  SPRAT_INLINE static I32 load_weights(const std::byte* address) { return load<I32>(address); }
  template <int Vectors>
  SPRAT_INLINE static void accumulate(I32 (&sums)[Vectors], const std::byte* word,
                                      const I32 (&columns)[Vectors]) {
    const int16x4x2_t pairs = vld2_dup_s16(reinterpret_cast<const int16_t*>(word));
    const auto first = bits_as<int8x8_t>(pairs.val[0]);
    const auto second = bits_as<int8x8_t>(pairs.val[1]);
    const auto half = [&](int index) __attribute__((always_inline)) {
      const auto whole = bits_as<int8x16_t>(columns[index / 2]);
      return index % 2 == 0 ? vget_low_s8(whole) : vget_high_s8(whole);
    };
    SPRAT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int16x8_t products = vmull_s8(half(v), first);
      if constexpr (PairsFit) {
        sums[v] = vpadalq_s16(sums[v], vmlal_s8(products, half(Vectors + v), second));
      } else {
        sums[v] = vpadalq_s16(vpadalq_s16(sums[v], products), vmull_s8(half(Vectors + v), second));
      }
    }
  }
};

template <bool PairsFit>
using Widening = RowByRow<ByteStep<PairsFit>>;

using FloatMath = RowByRow<FloatStep>;
using PairMath = RowByRow<PairStep>;
using CodeMath = Widening<false>;

}  // namespace sprat::kernels::SPRAT_SET

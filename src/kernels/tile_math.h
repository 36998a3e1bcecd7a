// The inner loops of tiles.h where a load can broadcast: each step spreads a word of each row over a vector.
#pragma once

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

// `Step` gives the types Sum and Word, weight_bytes, load_weights and accumulate.
template <class Step>
struct Broadcasting : Step {
  using Sum = typename Step::Sum;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors == geometry.panel_vectors() ? 6 : 8; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(Sum (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, Panel& panel) {
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = load<Sum>(panel.biases + i / Rows * sizeof(Sum));
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* at = product.input + product.run_offsets[run];
      const std::byte* end = at + 4 * product.steps;
      do {
        Sum columns[Vectors];
        SPRAT_UNROLL
        for (int v = 0; v < Vectors; ++v, weights += Step::weight_bytes)
          columns[v] = Step::load_weights(weights);
#ifndef __wasm__
        __builtin_prefetch(panel.prefetch, 0, 2);
        panel.prefetch += panel.prefetch_step;
#endif
        SPRAT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Sum word = splat<Sum>(load<typename Step::Word>(at + rows[r]));
          SPRAT_UNROLL
          for (int v = 0; v < Vectors; ++v) sums[r][v] = Step::accumulate(sums[r][v], word, columns[v]);
        }
        at += 4;
      } while (at != end);
    } while (++run != product.runs);
  }
};

struct FloatStep {
  using Sum = F32;
  using Word = float;
  static constexpr int weight_bytes = vector_bytes;
  SPRAT_INLINE static F32 load_weights(const std::byte* address) { return load<F32>(address); }
  SPRAT_INLINE static F32 accumulate(F32 sum, F32 input, F32 weights) {
    return multiply_add(input, weights, sum);
  }
};

struct PairStep {
  using Sum = I32;
  using Word = int32_t;
  static constexpr int weight_bytes = vector_bytes;
  SPRAT_INLINE static I32 load_weights(const std::byte* address) { return load<I32>(address); }
  SPRAT_INLINE static I32 accumulate(I32 sum, I32 input, I32 weights) {
    return dot_pairs(sum, input, weights);
  }
};

// Weights stay bytes in memory. Without a dot product instruction they are widened as they are loaded, since
// AVX2's byte multiply saturates.
struct CodeStep {
  using Sum = I32;
  using Word = int32_t;
  static constexpr int weight_bytes = geometry.int8_depth() * lanes;
  template <class Weights = Vec<int8_t, weight_bytes>>
  SPRAT_INLINE static I32 load_weights(const std::byte* address) {
    if constexpr (sizeof(Weights) == sizeof(I32)) {
      return load<I32>(address);
    } else {
      return bits_as<I32>(widen<I16>(load<Weights>(address)));
    }
  }
  SPRAT_INLINE static I32 accumulate(I32 sum, I32 input, I32 weights) { return dot(sum, input, weights); }
};

#ifndef __wasm_simd128__  // wasm/tile_math.h has other tiles.
using FloatMath = Broadcasting<FloatStep>;
using PairMath = Broadcasting<PairStep>;
using CodeMath = Broadcasting<CodeStep>;
#endif

}  // namespace sprat::kernels::SPRAT_SET

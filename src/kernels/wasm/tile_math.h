// The inner loops of tiles.h for WebAssembly. The runtime assigns the registers. On x86 it has 15 for
// vectors, and no instruction takes an operand from memory, so tiles are shorter than native ones.
#pragma once

#include <type_traits>

#include "kernels/tile_math.h"

namespace sprat::kernels::SPRAT_SET {

template <class Step, int Rows>
struct WithRows : Broadcasting<Step> {
  static constexpr int tile_rows(ptrdiff_t /*vectors*/) { return Rows; }
};

using PairMath = WithRows<PairStep, 4>;

#ifdef __wasm_relaxed_simd__

// The relaxed dot product takes only seven bits of a code, so the top bits get sums of their own. On Arm that
// is still under half the instructions of widening.
struct SplitCodes {
  using Sum = I32;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t /*vectors*/) { return 4; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, const Panel& panel) {
    I32 tops[Rows][Vectors] = {};
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = load<I32>(panel.biases + i / Rows * sizeof(I32));
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* at = product.input + product.run_offsets[run];
      for (const std::byte* end = at + 4 * product.steps; at != end; at += 4) {
        I32 columns[Vectors];
        SPRAT_UNROLL
        for (int v = 0; v < Vectors; ++v, weights += weight_bytes) columns[v] = load<I32>(weights);
        SPRAT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const I32 codes = splat<I32>(load<int32_t>(at + rows[r]));
          SPRAT_UNROLL
          for (int v = 0; v < Vectors; ++v) {
            sums[r][v] = dot_small_quads(sums[r][v], low_bits(codes), columns[v]);
            tops[r][v] = dot_small_quads(tops[r][v], top_bits(codes), columns[v]);
          }
        }
      }
    } while (++run != product.runs);
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = join_sums(sums[i % Rows][i / Rows], tops[i % Rows][i / Rows]);
  }
};

using FloatMath = WithRows<FloatStep, 6>;
using CodeMath = std::conditional_t<Isa::SPRAT_ISA == Isa::relaxed_dot, SplitCodes,
                                    WithRows<CodeStep, geometry.dot_product ? 6 : 4>>;

#else

// A product that is not fused needs a register of its own.
using FloatMath = WithRows<FloatStep, 4>;
using CodeMath = WithRows<CodeStep, 4>;

#endif

}  // namespace sprat::kernels::SPRAT_SET

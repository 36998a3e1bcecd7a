// An inner loop of tiles.h for AVX2's byte multiply, which takes a quarter fewer instructions than widening
// does. It adds pairs of products in 16 bits, so it is exact only where a pair of weights adds up to 128 at
// most. ConvParams says how the packer sorts the steps; the others are done twice, with one weight of each
// pair.
#pragma once

#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

struct ByteMath {
  using Sum = I32;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors == 2 ? 5 : 8; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, Panel& panel) {
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = load<I32>(panel.biases + i / Rows * sizeof(I32));
    constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * weight_bytes;
    I32 ones = splat<I32>(0x10001);
    asm("" : "+x"(ones));
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* input = product.input + product.run_offsets[run];
      const auto* table = reinterpret_cast<const uint16_t*>(weights);
      const uint16_t* offset = table + 2;
      weights += (product.steps - table[1]) * step_bytes;
      for (const uint16_t* end = offset + table[0]; offset != end; ++offset, weights += step_bytes) {
        __builtin_prefetch(panel.prefetch, 0, 2);
        panel.prefetch += panel.prefetch_step;
        add_step<-1>(sums, rows, input + *offset, weights, ones);
      }
      for (const uint16_t* end = table + 2 + table[1]; offset != end; ++offset, weights += step_bytes) {
        __builtin_prefetch(panel.prefetch, 0, 2);
        panel.prefetch += panel.prefetch_step;
        add_step<0x00ff00ff>(sums, rows, input + *offset, weights, ones);
        add_step<~0x00ff00ff>(sums, rows, input + *offset, weights, ones);
      }
    } while (++run != product.runs);
  }

 private:
  template <int32_t Mask, int Vectors, int Rows>
  SPRAT_INLINE static void add_step(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const std::byte* at, const std::byte* weights, I32 ones) {
    // Hides that a second pass loads the same words: keeping them would spill the sums.
    asm volatile("" : "+r"(at), "+r"(weights));
    I32 columns[Vectors];
    SPRAT_UNROLL
    for (int v = 0; v < Vectors; ++v) columns[v] = load<I32>(weights + v * sizeof(I32)) & Mask;
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const I32 codes = splat<I32>(load<int32_t>(at + rows[r]));
      SPRAT_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = dot_small_quads(sums[r][v], codes, columns[v], ones);
    }
  }
};

}  // namespace sprat::kernels::SPRAT_SET

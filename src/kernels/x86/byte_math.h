// An inner loop of tiles.h for x86 without VNNI. The byte multiply adds pairs of products in 16 bits, so it
// is exact only while the weights of one sign that meet there add up to 128 at most. The packer sorts a run's
// steps by how much of that room they need (ByteRun). For eight inputs and a vector of outputs, the three
// kinds take 5, 6 and 12 instructions, where widening takes 8.
#pragma once

#include "kernels/byte_run.h"
#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {

struct ByteMath {
  using Sum = I32;
  static constexpr int weight_bytes = vector_bytes;
  static constexpr int row_group = 1;
  static constexpr int tile_rows(ptrdiff_t vectors) { return vectors == 1 ? 8 : 4; }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void multiply(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                    const Product& product, Panel& panel) {
    SPRAT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i % Rows][i / Rows] = load<I32>(panel.biases + i / Rows * sizeof(I32));
    constexpr ptrdiff_t step_bytes = ptrdiff_t{Vectors} * weight_bytes;
    I32 ones = splat<I32>(0x10001);
    asm("" : "+v"(ones));
    const auto prefetch_for = [&](ptrdiff_t steps) __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (ptrdiff_t i = 0; i < steps; ++i)
        __builtin_prefetch(panel.prefetch + i * panel.prefetch_step, 0, 2);
      panel.prefetch += steps * panel.prefetch_step;
    };
    const std::byte* weights = panel.weights;
    ptrdiff_t run = 0;
    do {
      const std::byte* input = product.input + product.run_offsets[run];
      const auto& table = *reinterpret_cast<const ByteRun*>(weights);
      const auto* offset = reinterpret_cast<const uint16_t*>(&table + 1);
      weights += table.own_steps * step_bytes;
      for (const uint16_t* end = offset + table.joined; offset != end; ++offset, weights += 2 * step_bytes) {
        prefetch_for(2);
        add_two_steps(sums, rows, input + *offset, weights, ones);
      }
      for (const uint16_t* end = offset + table.single; offset != end; ++offset, weights += step_bytes) {
        prefetch_for(1);
        add_step<-1>(sums, rows, input + *offset, weights, ones);
      }
      for (const uint16_t* end = offset + table.split; offset != end; ++offset, weights += step_bytes) {
        prefetch_for(1);
        add_step<0x00ff00ff>(sums, rows, input + *offset, weights, ones);
        add_step<~0x00ff00ff>(sums, rows, input + *offset, weights, ones);
      }
    } while (++run != product.runs);
  }

 private:
  // The products are assembly, since GCC would reorder the sums and then spill them.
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
      for (int v = 0; v < Vectors; ++v) {
        I32 products;
        asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums[r][v]), "=&v"(products)
            : "v"(codes), "v"(columns[v]), "v"(ones));
      }
    }
  }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void add_two_steps(I32 (&sums)[Rows][Vectors], const ptrdiff_t (&rows)[Rows],
                                         const std::byte* at, const std::byte* weights, I32 ones) {
    I32 columns[2 * Vectors];
    SPRAT_UNROLL
    for (int i = 0; i < 2 * Vectors; ++i) columns[i] = load<I32>(weights + i * sizeof(I32));
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const I32 first = splat<I32>(load<int32_t>(at + rows[r]));
      SPRAT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        // The second word is loaded for each vector, which leaves a register for another row of sums.
        I32 products;
        I32 second;
        asm("vpmaddubsw %5, %3, %1\n\tvpbroadcastd %4, %2\n\tvpmaddubsw %6, %2, %2\n\t"
            "vpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums[r][v]), "=&v"(products), "=&v"(second)
            : "v"(first), "m"(*reinterpret_cast<const std::byte(*)[4]>(at + rows[r] + 4)), "v"(columns[v]),
              "v"(columns[Vectors + v]), "v"(ones));
      }
    }
  }
};

}  // namespace sprat::kernels::SPRAT_SET

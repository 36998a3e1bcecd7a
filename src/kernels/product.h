// The matrix product under every dense layer. A tile of rows by vectors of outputs stays in registers. Each
// step broadcasts one 32-bit word of each row (a float, two int16 or four bytes) against a row of packed
// weights.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

struct Product {
  // Word k of run r of row m lies at input + row_offsets[m] + run_offsets[r] + 4 * k.
  const std::byte* input;
  const int32_t* row_offsets;
  const int32_t* run_offsets;
  ptrdiff_t rows;
  ptrdiff_t runs;
  ptrdiff_t steps;
  const std::byte* panel;
  ptrdiff_t columns;  // Outputs in the panel.
  std::byte* output;
  ptrdiff_t output_stride;  // In bytes.
  Finish finish;
  OutputRange range;
};

// Each multiplies by one panel and returns the next, which it has prefetched meanwhile.
const std::byte* multiply_floats(const Product& product);
// int8 weights. The input is bytes or, without a dot product instruction, int16.
const std::byte* multiply_codes(const Product& product);
// int16 input and weights.
const std::byte* multiply_pairs(const Product& product);

// Fills offsets[i] = first + i * step, and up to a vector more.
SPRAT_INLINE void fill_offsets(int32_t* offsets, ptrdiff_t count, ptrdiff_t first, ptrdiff_t step) {
  static constexpr uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  U32 values = load<U32>(numbers) * static_cast<uint32_t>(step) + static_cast<uint32_t>(first);
  for (ptrdiff_t i = 0; i < count; i += lanes, values += static_cast<uint32_t>(step * lanes)) {
    store(offsets + i, values);
  }
}

// `Math` gives the type Sum, weight_bytes (of one vector in memory), load_weights and accumulate.
template <class Math>
class Tiles {
 public:
  static const std::byte* multiply(const Product& product) {
    const ptrdiff_t vectors = ceil_div(product.columns, lanes);
    const ptrdiff_t header = product.finish == Finish::raw ? 0 : (is_float ? 1 : 2) * vectors * vector_bytes;
    const ptrdiff_t steps = product.runs * product.steps;
    const ptrdiff_t panel_bytes = header + steps * vectors * Math::weight_bytes;
    // Rows are dealt evenly, since a last tile of one row would wait on its own sums.
    const ptrdiff_t tiles = ceil_div(product.rows, vectors == widest ? wide_rows : narrow_rows);
    const ptrdiff_t rows = product.rows / tiles;
    const ptrdiff_t taller = product.rows % tiles;
    const std::byte* next = product.panel + panel_bytes;
    Cursor cursor = {0, product.panel + header, next, least(64, ceil_div(panel_bytes, tiles * steps))};
    if (tiles == 1) {
      // One pass cannot fetch a whole panel ahead, and stays a page ahead instead.
      cursor.prefetch = cursor.weights + 4096;
      cursor.prefetch_step = vectors * Math::weight_bytes;
    }
    if (taller != 0) pick<widest, wide_rows>(vectors, rows + 1)(product, cursor, taller);
    pick<widest, wide_rows>(vectors, rows)(product, cursor, tiles - taller);
    return next;
  }

 private:
  using Sum = typename Math::Sum;
  static constexpr bool is_float = __is_same(Sum, F32);
  static constexpr int widest = geometry.panel_vectors();
  static constexpr int wide_rows = geometry.tile_rows(widest);
  static constexpr int narrow_rows = geometry.tile_rows(1);

  struct Cursor {
    ptrdiff_t row;
    const std::byte* weights;
    const std::byte* prefetch;
    ptrdiff_t prefetch_step;
  };
  using Run = void (*)(const Product&, Cursor&, ptrdiff_t);

  template <int Vectors, int Rows>
  static Run pick(ptrdiff_t vectors, ptrdiff_t rows) {
    if constexpr (Vectors > 1) {
      if (vectors < Vectors) return pick<Vectors - 1, narrow_rows>(vectors, rows);
    }
    if constexpr (Rows > 1) {
      if (rows < Rows) return pick<Vectors, Rows - 1>(vectors, rows);
    }
    return run<Vectors, Rows>;
  }

  template <int Vectors, int Rows>
  static void run(const Product& product, Cursor& cursor, ptrdiff_t tiles) {
    const std::byte* prefetch = cursor.prefetch;
    const ptrdiff_t prefetch_step = cursor.prefetch_step;
    for (; tiles != 0; --tiles, cursor.row += Rows) {
      Sum sums[Rows][Vectors];
      const std::byte* rows[Rows];
      SPRAT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Sum bias = product.finish == Finish::raw ? Sum{} : load<Sum>(product.panel + v * sizeof(Sum));
        SPRAT_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r][v] = bias;
      }
      SPRAT_UNROLL
      for (int r = 0; r < Rows; ++r) rows[r] = product.input + product.row_offsets[cursor.row + r];

      const std::byte* weights = cursor.weights;
      ptrdiff_t run = 0;
      do {
        ptrdiff_t at = product.run_offsets[run];
        const ptrdiff_t end = at + 4 * product.steps;
        do {
          Sum columns[Vectors];
          SPRAT_UNROLL
          for (int v = 0; v < Vectors; ++v, weights += Math::weight_bytes)
            columns[v] = Math::load_weights(weights);
          __builtin_prefetch(prefetch, 0, 2);
          prefetch += prefetch_step;
          SPRAT_UNROLL
          for (int r = 0; r < Rows; ++r) {
            const Sum word = splat<Sum>(load<typename Math::Word>(rows[r] + at));
            SPRAT_UNROLL
            for (int v = 0; v < Vectors; ++v) sums[r][v] = Math::accumulate(sums[r][v], word, columns[v]);
          }
          at += 4;
        } while (at != end);
      } while (++run != product.runs);
      std::byte* output = product.output + cursor.row * product.output_stride;
      if constexpr (geometry.registers == 16 && !is_float) {
        // With no register to spare, GCC would make room for the output stage by spilling inside the loop.
        Sum stored[Rows][Vectors];
        SPRAT_UNROLL
        for (int i = 0; i < Rows * Vectors; ++i) stored[i / Vectors][i % Vectors] = sums[i / Vectors][i % Vectors];
        asm("" : "+m"(stored));
        finish(product, stored, output);
      } else {
        finish(product, sums, output);
      }
    }
    cursor.prefetch = prefetch;
  }

  template <int Vectors, int Rows>
  SPRAT_INLINE static void finish(const Product& product, Sum (&sums)[Rows][Vectors], std::byte* output) {
    const ptrdiff_t stride = product.output_stride;
    const ptrdiff_t columns = product.columns;
    if constexpr (is_float) {
      if (product.finish != Finish::raw &&
          (product.range.min > -__builtin_inff() || product.range.max < __builtin_inff())) {
        const Clamp clamp(product.range);
        SPRAT_UNROLL
        for (int i = 0; i < Rows * Vectors; ++i)
          sums[i / Vectors][i % Vectors] = clamp(sums[i / Vectors][i % Vectors]);
      }
    } else if constexpr (Math::requantizes) {
      if (product.finish == Finish::codes) {
        SPRAT_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          const F32 scale = load<F32>(product.panel + (Vectors + v) * sizeof(F32));
          SPRAT_UNROLL
          for (int r = 0; r < Rows; ++r) sums[r][v] = rescale(sums[r][v], scale);
        }
        const CodePacker pack(product.range);
        if (pack.plain) {
          store_codes<true>(product, pack, sums, output);
        } else {
          store_codes<false>(product, pack, sums, output);
        }
        return;
      }
    }
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r, output += stride) {
      SPRAT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) store(output + v * sizeof(Sum), sums[r][v]);
      store_first(output + (Vectors - 1) * sizeof(Sum), sums[r][Vectors - 1],
                  4 * (columns - (Vectors - 1) * lanes));
    }
  }

  template <bool Plain, int Vectors, int Rows>
  SPRAT_INLINE static void store_codes(const Product& product, const CodePacker<>& pack,
                                       Sum (&sums)[Rows][Vectors], std::byte* output) {
    const ptrdiff_t stride = product.output_stride;
    const ptrdiff_t columns = product.columns;
    // Narrowing takes four vectors, so the rows of a narrow tile go through it together.
    constexpr int together = Vectors == 3 ? 1 : 4 / Vectors;
    unroll<ceil_div(Rows, together)>([&]<int Group>() __attribute__((always_inline)) {
      constexpr int first = Group * together;
      Sum parts[4];
      unroll<4>([&]<int I>() __attribute__((always_inline)) {
        constexpr int row = least(first + I / Vectors % together, Rows - 1);
        parts[I] = sums[row][I % Vectors];
      });
      const U8 codes = pack.template in_order<Plain>(parts[0], parts[1], parts[2], parts[3]);
      unroll<least(together, Rows - first)>([&]<int I>() __attribute__((always_inline)) {
        store_first(output + (first + I) * stride, piece<vector_bytes / together, I>(codes), columns);
      });
    });
  }
};

}  // namespace sprat::kernels::SPRAT_SET

// A matrix product, cut into tiles of rows by vectors of outputs that stay in registers.
//
// The inner loop comes from a `Math`, which gives: the type Sum; weight_bytes, of one vector's step in
// memory; tile_rows(vectors); row_group, the rows that it multiplies together; and multiply(sums, rows,
// product, panel), which starts from the panel's biases and adds all the runs.
#pragma once

#ifdef SPRAT_NEON
#include "kernels/arm/tile_math.h"
#elif defined(SPRAT_ARMV7)
#include "kernels/arm/armv7_tile_math.h"
#elif defined(__wasm_simd128__)
#include "kernels/wasm/tile_math.h"
#else
#include "kernels/tile_math.h"
#endif

namespace sprat::kernels::SPRAT_SET {

// `Requantizes` says whether Finish::codes may be asked for.
template <class Math, bool Requantizes = false>
class Tiles {
 public:
  static const std::byte* multiply(const Product& product) {
    if constexpr (!has_masked_stores) {
      if (product.columns % lanes != 0) return multiply_through_buffer(product);
    }
    return multiply_in_place(product);
  }

 private:
  using Sum = typename Math::Sum;
  static constexpr bool is_float = __is_same(Sum, F32);
  static constexpr int widest = geometry.panel_vectors();

  enum class Ending { store, floor, clamp, codes, bounded_codes };

  // What all tiles of a panel share, decided once, and how far they have come.
  struct Pass {
    Clamp clamp;
    CodePacker<> pack;
    Ending ending;
    Panel panel;
    ptrdiff_t row;
  };
  using Run = void (*)(const Product&, Pass&, ptrdiff_t);

  static Ending ending_of(const Product& product) {
    if (product.finish == Finish::codes)
      return narrows_by_halves && product.bounded ? Ending::bounded_codes : Ending::codes;
    if (!is_float || product.finish == Finish::raw) return Ending::store;
    if (product.range.max < __builtin_inff()) return Ending::clamp;
    return product.range.min > -__builtin_inff() ? Ending::floor : Ending::store;
  }

  static const std::byte* multiply_in_place(const Product& product) {
    alignas(Sum) static constexpr std::byte zeros[widest * sizeof(Sum)] = {};
    const bool raw = product.finish == Finish::raw;
    const ptrdiff_t vectors = ceil_div(product.columns, lanes);
    const ptrdiff_t header = raw ? 0 : (is_float ? 1 : 2) * vectors * vector_bytes;
    const ptrdiff_t steps = product.runs * product.steps;
    const ptrdiff_t panel_bytes = header + steps * vectors * Math::weight_bytes;
    // Rows are dealt evenly, since a last tile of one row would wait on its own sums.
    const ptrdiff_t groups = ceil_div(product.rows, Math::row_group);
    const ptrdiff_t tiles = ceil_div(product.rows, Math::tile_rows(vectors));
    const ptrdiff_t rows = groups / tiles * Math::row_group;
    const ptrdiff_t taller = groups % tiles;
    const std::byte* next = product.panel + panel_bytes;
    const bool elsewhere = product.ahead != nullptr;
    Pass pass = {Clamp(product.range),
                 CodePacker<>(product.range),
                 ending_of(product),
                 {raw ? zeros : product.panel, product.panel + header, elsewhere ? product.ahead : next,
                  least(64, ceil_div(elsewhere ? product.ahead_bytes : panel_bytes, tiles * steps))},
                 0};
    if (tiles == 1 && !elsewhere) {
      // One pass cannot fetch a whole panel ahead, and stays a page ahead instead.
      pass.panel.prefetch = pass.panel.weights + 4096;
      pass.panel.prefetch_step = vectors * Math::weight_bytes;
    }
    if (taller != 0) pick<widest>(vectors, rows + Math::row_group)(product, pass, taller);
    const ptrdiff_t whole = tiles - taller - (product.rows % Math::row_group != 0 ? 1 : 0);
    if (whole != 0) pick<widest>(vectors, rows)(product, pass, whole);
    if (pass.row != product.rows) pick<widest>(vectors, product.rows - pass.row)(product, pass, 1);
    return next;
  }

  // Tiles store whole vectors, so a panel that ends inside one is computed beside the output.
  static const std::byte* multiply_through_buffer(const Product& product) {
    constexpr ptrdiff_t block = 24;
    Sum buffer[block][widest];
    Product part = product;
    part.output = reinterpret_cast<std::byte*>(buffer);
    part.output_stride = sizeof buffer[0];
    const ptrdiff_t bytes = product.columns * (product.finish == Finish::codes ? 1 : 4);
    const std::byte* next = nullptr;
    for (ptrdiff_t first = 0; first < product.rows; first += block, part.row_offsets += block) {
      part.rows = least(block, product.rows - first);
      next = multiply_in_place(part);
      for (ptrdiff_t row = 0; row < part.rows; ++row) {
        std::byte* output = product.output + (first + row) * product.output_stride;
        for (ptrdiff_t at = 0; at < bytes; at += vector_bytes)
          store_first(output + at, buffer[row][at / vector_bytes], bytes - at);
      }
    }
    return next;
  }

  template <int Vectors, int Rows = Math::tile_rows(Vectors)>
  static Run pick(ptrdiff_t vectors, ptrdiff_t rows) {
    if constexpr (Vectors > 1) {
      if (vectors < Vectors) return pick<Vectors - 1>(vectors, rows);
    }
    if constexpr (Rows > 1) {
      if (rows < Rows) return pick<Vectors, Rows - 1>(vectors, rows);
    }
    return run<Vectors, Rows>;
  }

  template <int Vectors, int Rows>
  static void run(const Product& shared, Pass& pass, ptrdiff_t tiles) {
    // Copies, or every store to the output would force them to be read again.
    const Product product = shared;
    const Ending ending = pass.ending;
    Panel panel = pass.panel;
    const int32_t* offsets = product.row_offsets + pass.row;
    std::byte* output = product.output + pass.row * product.output_stride;
    const ptrdiff_t columns = has_masked_stores ? product.columns : ptrdiff_t{Vectors} * lanes;
    pass.row += tiles * Rows;
    for (; tiles != 0; --tiles, offsets += Rows, output += Rows * product.output_stride) {
      ptrdiff_t rows[Rows];
      SPRAT_UNROLL
      for (int r = 0; r < Rows; ++r) rows[r] = offsets[r];
      Sum sums[Rows][Vectors];
      Math::multiply(sums, rows, product, panel);
      asm("" : "+r"(output));  // Or GCC advances a pointer for each row.
      const Pass* stage = &pass;
      Panel ends = panel;
      // With no register to spare, the output stage must load its constants anew, or GCC spills in the loop.
      if constexpr (geometry.registers == 16 && !is_float) asm volatile("" : "+r"(stage), "+r"(ends.biases));
      finish(*stage, ends, ending, sums, {output, product.output_stride, columns});
    }
    pass.panel.prefetch = panel.prefetch;
  }

  struct Destination {
    std::byte* first;
    ptrdiff_t stride;
    ptrdiff_t columns;
  };

  template <int Vectors, int Rows>
  SPRAT_INLINE static void finish(const Pass& pass, const Panel& panel, Ending ending,
                                  Sum (&sums)[Rows][Vectors], Destination to) {
    if constexpr (is_float) {
      if (ending == Ending::clamp)
        return store_sums(sums, to, [clamp = pass.clamp](F32 x) { return clamp(x); });
      if (ending == Ending::floor)
        return store_sums(sums, to, [low = pass.clamp.low](F32 x) { return at_least(low, x); });
    } else if constexpr (Requantizes) {
      if (narrows_by_halves && ending == Ending::bounded_codes)
        return store_codes<true>(pass, panel, sums, to);
      if (ending == Ending::codes) return store_codes<false>(pass, panel, sums, to);
    }
    store_sums(sums, to, [](Sum x) { return x; });
  }

  template <int Vectors, int Rows, class Function>
  SPRAT_INLINE static void store_sums(Sum (&sums)[Rows][Vectors], Destination to, Function function) {
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      std::byte* row = to.first + r * to.stride;
      SPRAT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) store(row + v * sizeof(Sum), function(sums[r][v]));
      store_first(row + (Vectors - 1) * sizeof(Sum), function(sums[r][Vectors - 1]),
                  4 * (to.columns - (Vectors - 1) * lanes));
    }
  }

  template <bool Bounded, int Vectors, int Rows>
  SPRAT_INLINE static void store_codes(const Pass& pass, const Panel& panel, Sum (&sums)[Rows][Vectors],
                                       Destination to) {
    F32 scales[Vectors];
    SPRAT_UNROLL
    for (int v = 0; v < Vectors; ++v) scales[v] = load<F32>(panel.biases + (Vectors + v) * sizeof(F32));
    // Narrowing takes four vectors, so the rows of a narrow tile go through it together.
    constexpr int together = Vectors == 3 ? 1 : 4 / Vectors;
    constexpr int groups = ceil_div(Rows, together);
    I16 halves[groups][2];
    SPRAT_UNROLL
    for (int half = 0; half < 2 * groups; ++half) {
      const auto part = [&](int i) __attribute__((always_inline)) {
        const ptrdiff_t row = least(half / 2 * together + i / Vectors % together, Rows - 1);
        return rescale(sums[row][i % Vectors], scales[i % Vectors]);
      };
      halves[half / 2][half % 2] = narrow<Bounded>(part(half % 2 * 2), part(half % 2 * 2 + 1));
    }
    U8 codes[groups];
    pass.pack.choose([&]<bool Rectified, bool Clamps>() __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (int i = 0; i < groups; ++i)
        codes[i] = pass.pack.template join<Rectified, Clamps>(halves[i][0], halves[i][1]);
    });
    unroll<Rows>([&]<int Row>() __attribute__((always_inline)) {
      store_first(to.first + Row * to.stride,
                  piece<vector_bytes / together, Row % together>(order_narrowed(codes[Row / together])),
                  to.columns);
    });
  }
};

}  // namespace sprat::kernels::SPRAT_SET

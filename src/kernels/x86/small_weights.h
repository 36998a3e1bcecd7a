// A faster product for x86 without VNNI, for weights that are mostly small: those of 7 bits, and most that
// share one scale. Two byte multiplies are added in 16 bits before they are widened, which saves three in
// eight instructions. product_params.h says how the packer makes sure that this cannot overflow.
//
// What the packer cuts off is added to the stored sums afterwards, so this suits only products that store raw
// sums. Convolutions requantize in registers, and take byte_math.h.
#pragma once

#include "kernels/product.h"
#include "kernels/product_params.h"

namespace sprat::kernels::SPRAT_SET {

#ifdef __AVX2__

// `Vectors` vectors of the panel, from `vector` on. Returns the address to prefetch next.
template <int Rows, int Vectors>
[[gnu::noinline]] const std::byte* small_tile(const Product& product, ptrdiff_t row, ptrdiff_t vector,
                                              const std::byte* ahead, ptrdiff_t ahead_step) {
  const ptrdiff_t width = 4 * round_up(product.columns, lanes);
  const ptrdiff_t stride = ptrdiff_t{4} * product.steps;
  const std::byte* weights = product.panel + vector * vector_bytes;
  const std::byte* codes = product.input + row * stride;
  const I32 ones = splat<I32>(0x10001);
  I32 sums[Rows][Vectors] = {};
  for (const std::byte* end = codes + 2 * product.steps; codes != end;
       codes += 8, weights += 2 * width, ahead += ahead_step) {
    I32 columns[2][Vectors];
    SPRAT_UNROLL
    for (int i = 0; i < 2 * Vectors; ++i)
      columns[i / Vectors][i % Vectors] =
          load<I32>(weights + i / Vectors * width + i % Vectors * vector_bytes);
    __builtin_prefetch(ahead, 0, 2);
    SPRAT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const I32 first = splat<I32>(load<int32_t>(codes + r * stride));
      const I32 second = splat<I32>(load<int32_t>(codes + r * stride + 4));
      SPRAT_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = dot_small_octets(sums[r][v], first, columns[0][v], second, columns[1][v], ones);
    }
  }
  SPRAT_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i)
    store(
        product.output + (row + i / Vectors) * product.output_stride + (vector + i % Vectors) * vector_bytes,
        sums[i / Vectors][i % Vectors]);
  return ahead;
}

// As `multiply_codes` with one run and raw sums. The codes are bytes, in rows that lie as far apart as int16
// would.
SPRAT_INLINE const std::byte* multiply_small(const Product& product, const std::byte* excesses) {
  constexpr int tile_rows = 3;
  constexpr int widest = geometry.panel_vectors();
  const ptrdiff_t vectors = ceil_div(product.columns, lanes);
  const ptrdiff_t panel_bytes = 2 * product.steps * vectors * lanes;
  const std::byte* ahead = product.panel + panel_bytes;
  const ptrdiff_t ahead_step = ceil_div(8 * vectors * lanes, ceil_div(product.rows, tile_rows));
  ptrdiff_t row = 0;
  if (vectors == widest) {
    for (; row + tile_rows <= product.rows; row += tile_rows)
      ahead = small_tile<tile_rows, widest>(product, row, 0, ahead, ahead_step);
    for (; row < product.rows; ++row) ahead = small_tile<1, widest>(product, row, 0, ahead, ahead_step);
  }
  for (; row < product.rows; ++row) {
    for (ptrdiff_t vector = 0; vector < vectors; ++vector) small_tile<1, 1>(product, row, vector, ahead, 0);
  }

  const auto* excess = reinterpret_cast<const WeightExcess*>(excesses);
  for (; excess->weight != 0; ++excess) {
    const std::byte* code = product.input + excess->input;
    std::byte* sum = product.output + ptrdiff_t{4} * excess->column;
    for (ptrdiff_t left = product.rows; left > 0;
         --left, code += 4 * product.steps, sum += product.output_stride)
      store(sum, load<uint32_t>(sum) + static_cast<uint32_t>(excess->weight * load<uint8_t>(code)));
  }
  return product.panel + panel_bytes;
}

#else

// The packer offers it only to x86.
SPRAT_INLINE const std::byte* multiply_small(const Product& product, const std::byte* /*excesses*/) {
  return multiply_codes(product);
}

#endif

}  // namespace sprat::kernels::SPRAT_SET

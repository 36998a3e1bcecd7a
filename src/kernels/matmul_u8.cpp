// Products of two matrices of codes, with b packed as a layer's weights are. One more row of a holds its zero
// point, and so gives what that adds to each column. b's zero point adds a term to each row.
#include <type_traits>

#include "kernels/matmul.h"
#include "kernels/movement.h"
#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr ptrdiff_t panel_width = ptrdiff_t{geometry.panel_vectors()} * lanes;

using Word = std::conditional_t<geometry.weight_word == 2, uint16_t,
                                std::conditional_t<geometry.weight_word == 4, uint32_t, uint64_t>>;

// Writes `lanes` codes as the product takes them.
SPRAT_INLINE void stage_codes(std::byte* to, Vec<uint8_t, lanes> codes) {
  if constexpr (geometry.dot_product) {
    store(to, centre(codes));
  } else {
    store(to, __builtin_convertvector(codes, Vec<int16_t, 2 * lanes>));
  }
}

// Returns the sum of the row's codes less their zero point. Without a row, every code is the zero point.
int32_t stage_row(const MatmulParams& p, const std::byte* row, std::byte* to) {
  using Codes = Vec<uint8_t, lanes>;
  const auto flip = static_cast<uint8_t>(p.flips[0]);
  I32 sums = {};
  for_pieces<lanes>(0, p.depth, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    const Codes codes = row == nullptr ? splat<Codes>(static_cast<uint8_t>(p.zero_points[0]))
                                       : load_first<Codes>(row + at, count) ^ flip;
    stage_codes(to + at * 4 / geometry.int8_depth(), codes);
    sums += widen<I32>(codes);
  });
  // The lanes past the end were zeros before the flip.
  auto sum = static_cast<int32_t>(-(round_up(p.depth, lanes) - p.depth) * flip) - p.depth * p.zero_points[0];
  for (int lane = 0; lane < lanes; ++lane) sum += sums[lane];
  return sum;
}

// `spare` gets a row of `stride` signed codes for each column, which ends in zeros.
void pack_panel(const MatmulParams& p, const std::byte* b, ptrdiff_t first, ptrdiff_t columns,
                ptrdiff_t stride, std::byte* spare, std::byte* panel) {
  const ptrdiff_t depth = p.depth;
  if (p.transposed_b != 0) {
    copy_runs({b + first * depth, depth, spare, stride, columns, depth});
  } else {
    Turner<uint8_t>::turn({b + first, p.extent.channels, spare, stride, columns, depth});
  }
  for (ptrdiff_t at = 0; p.flips[1] != 0 && at < columns * stride; at += vector_bytes)
    store(spare + at, load<U8>(spare + at) ^ 128);
  for (ptrdiff_t column = 0; column < columns; ++column) {
    for (ptrdiff_t k = depth; k < stride; ++k) spare[column * stride + k] = {};
  }
  constexpr ptrdiff_t word = sizeof(Word);
  Turner<Word>::turn({spare, stride, panel, round_up(columns, lanes) * word, stride / word, columns});
}

}  // namespace

Status matmul_u8(const Work& work) {
  const auto& p = params_of<MatmulParams>(work);
  const ptrdiff_t depth = round_up(p.depth, geometry.run_multiple());
  const ptrdiff_t staged_bytes = round_up(depth, lanes) * 4 / geometry.int8_depth();
  const ptrdiff_t most_rows = rows_at_once(work, p) + 1;
  std::byte* panel = work.scratch;
  std::byte* spare = panel + round_up(panel_width * depth, 64);
  std::byte* sums = spare + round_up(panel_width * depth, 64);
  auto* offsets = reinterpret_cast<int32_t*>(sums + most_rows * 4 * panel_width);
  int32_t* terms = offsets + most_rows + lanes;
  auto* staged = reinterpret_cast<std::byte*>(terms + most_rows);
  fill_offsets(offsets, most_rows, 0, staged_bytes);

  Product product = product_of_rows(offsets, depth / geometry.int8_depth(), 4 * panel_width, Finish::raw);
  product.input = staged;
  product.panel = panel;
  product.output = sums;
  stage_row(p, nullptr, staged);
  for_matrices(work, p, 1, [&](const std::byte* a, ptrdiff_t rows, const std::byte* b, std::byte* output) {
    for (ptrdiff_t row = 0; row < rows; ++row)
      terms[row] = stage_row(p, a + row * p.depth, staged + (row + 1) * staged_bytes) * p.zero_points[1];
    product.rows = rows + 1;
    for (ptrdiff_t column = work.channel_begin; column < work.channel_end; column += panel_width) {
      const ptrdiff_t columns = least(work.channel_end - column, panel_width);
      product.columns = round_up(columns, lanes);
      pack_panel(p, b, column, columns, depth, spare, panel);
      multiply_codes(product);
      for_pieces<vector_bytes>(0, 4 * columns,
                               [&](ptrdiff_t at, ptrdiff_t bytes) __attribute__((always_inline)) {
                                 const U32 of_zero_point = load<U32>(sums + at);
                                 for (ptrdiff_t row = 0; row < rows; ++row) {
                                   const U32 sum = load<U32>(sums + (row + 1) * 4 * panel_width + at) -
                                                   of_zero_point - static_cast<uint32_t>(terms[row]);
                                   store_first(output + 4 * (row * p.extent.channels + column) + at,
                                               to_float(sum) * p.scale, bytes);
                                 }
                               });
    }
  });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

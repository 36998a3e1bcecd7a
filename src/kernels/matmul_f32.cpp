// Products of two run-time matrices. Each panel of b is packed just before the rows of a pass over it.
#include "kernels/matmul.h"
#include "kernels/movement.h"
#include "kernels/product.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

void pack_panel(const MatmulParams& p, const std::byte* b, ptrdiff_t first, ptrdiff_t columns,
                std::byte* panel) {
  const ptrdiff_t depth = p.depth;
  const ptrdiff_t step_bytes = 4 * round_up(columns, lanes);
  if (p.transposed_b != 0) {
    // Stale lanes could be subnormal, and slow.
    for (ptrdiff_t k = 1; k <= depth && columns % lanes != 0; ++k)
      store(panel + k * step_bytes - vector_bytes, F32{});
    return Turner<uint32_t>::turn({b + 4 * first * depth, 4 * depth, panel, step_bytes, depth, columns});
  }
  const ptrdiff_t row_bytes = ptrdiff_t{4} * p.extent.channels;
  b += 4 * first;
  for (ptrdiff_t k = 0; k < depth; ++k, b += row_bytes, panel += step_bytes) {
    for_pieces<vector_bytes>(0, 4 * columns, [=](ptrdiff_t at, ptrdiff_t count) {
      store(panel + at, load_first<F32>(b + at, count));
    });
  }
}

}  // namespace

Status matmul_f32(const Work& work) {
  const auto& p = params_of<MatmulParams>(work);
  auto* offsets = reinterpret_cast<int32_t*>(work.scratch);
  std::byte* panel = work.scratch + 4 * round_up(rows_at_once(work, p) + lanes, 16);
  fill_offsets(offsets, rows_at_once(work, p), 0, ptrdiff_t{4} * p.depth);

  Product product = product_of_rows(offsets, p.depth, ptrdiff_t{4} * p.extent.channels, Finish::raw);
  product.panel = panel;
  for_matrices(work, p, 4, [&](const std::byte* a, ptrdiff_t rows, const std::byte* b, std::byte* output) {
    product.rows = rows;
    product.input = a;
    for (ptrdiff_t column = work.channel_begin; column < work.channel_end; column += product.columns) {
      product.columns = least(work.channel_end - column, ptrdiff_t{geometry.panel_vectors()} * lanes);
      product.output = output + 4 * column;
      pack_panel(p, b, column, product.columns, panel);
      multiply_floats(product);
    }
  });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

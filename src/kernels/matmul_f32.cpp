// Products of two run-time matrices. Each panel of b is packed just before the rows of a pass over it.
#include "kernels/elementwise.h"
#include "kernels/movement.h"
#include "kernels/product.h"
#include "kernels/product_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

ptrdiff_t matrix_of(const MatmulParams& p, ptrdiff_t number, const int32_t* strides) {
  ptrdiff_t matrix = 0;
  for (int axis = 0; number != 0; number /= p.batch[axis++]) matrix += number % p.batch[axis] * strides[axis];
  return matrix;
}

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
  const ptrdiff_t width = p.extent.channels;
  const ptrdiff_t a_bytes = ptrdiff_t{4} * p.depth;
  const ptrdiff_t begin = (ptrdiff_t{work.image} * p.extent.rows + work.row_begin) * p.extent.columns;
  const ptrdiff_t count = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  auto* offsets = reinterpret_cast<int32_t*>(work.scratch);
  std::byte* panel = work.scratch + 4 * round_up(least(count, p.rows) + lanes, 16);
  fill_offsets(offsets, least(count, p.rows), 0, a_bytes);

  Product product = product_of_rows(offsets, p.depth, 4 * width, Finish::raw);
  product.panel = panel;
  for (ptrdiff_t done = 0; done < count; done += product.rows) {
    const ptrdiff_t matrix = (begin + done) / p.rows;
    const ptrdiff_t row = (begin + done) % p.rows;
    product.rows = least(count - done, p.rows - row);
    product.input = p.streams_a != 0
                        ? strip_input(work, {p.extent.rows, p.extent.columns, p.depth}, 4) + done * a_bytes
                        : work.operands[1] + (matrix_of(p, matrix, p.a_strides) * p.rows + row) * a_bytes;
    const std::byte* b = work.operands[0] + matrix_of(p, matrix, p.b_strides) * a_bytes * width;
    for (ptrdiff_t column = work.channel_begin; column < work.channel_end; column += product.columns) {
      product.columns = least(work.channel_end - column, ptrdiff_t{geometry.panel_vectors()} * lanes);
      product.output = work.output + 4 * (done * width + column);
      pack_panel(p, b, column, product.columns, panel);
      multiply_floats(product);
    }
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

// The matrices of a batch that one task of a product touches.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/product_params.h"

namespace sprat::kernels::SPRAT_SET {

SPRAT_INLINE ptrdiff_t matrix_of(const MatmulParams& p, ptrdiff_t number, const int32_t* strides) {
  ptrdiff_t matrix = 0;
  for (int axis = 0; number != 0; number /= p.batch[axis++]) matrix += number % p.batch[axis] * strides[axis];
  return matrix;
}

// The most rows of one matrix.
SPRAT_INLINE ptrdiff_t rows_at_once(const Work& work, const MatmulParams& p) {
  return least(ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns, p.rows);
}

// Calls multiply(rows of a, how many, b, their float results) for each.
template <class Multiply>
SPRAT_INLINE void for_matrices(const Work& work, const MatmulParams& p, ptrdiff_t element_bytes,
                               Multiply multiply) {
  const ptrdiff_t width = p.extent.channels;
  const ptrdiff_t a_bytes = element_bytes * p.depth;
  const ptrdiff_t begin = (ptrdiff_t{work.image} * p.extent.rows + work.row_begin) * p.extent.columns;
  const ptrdiff_t count = ptrdiff_t{work.row_end - work.row_begin} * p.extent.columns;
  for (ptrdiff_t done = 0; done < count;) {
    const ptrdiff_t matrix = (begin + done) / p.rows;
    const ptrdiff_t row = (begin + done) % p.rows;
    const ptrdiff_t rows = least(count - done, p.rows - row);
    const std::byte* a =
        p.streams_a != 0
            ? strip_input(work, {p.extent.rows, p.extent.columns, p.depth}, element_bytes) + done * a_bytes
            : work.operands[1] + (matrix_of(p, matrix, p.a_strides) * p.rows + row) * a_bytes;
    multiply(a, rows, work.operands[0] + matrix_of(p, matrix, p.b_strides) * a_bytes * width,
             work.output + 4 * done * width);
    done += rows;
  }
}

}  // namespace sprat::kernels::SPRAT_SET

// The matrix product under every dense layer. Each step multiplies one 32-bit word of each row (a float, two
// int16 or four bytes) by a row of packed weights. tiles.h implements it.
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
  bool bounded;  // As in ConvParams.
  // If set, these bytes are prefetched instead of the next panel.
  const std::byte* ahead;
  ptrdiff_t ahead_bytes;
};

// For rows that are one run each. The first row's offset must be 0, as it serves for that run too.
SPRAT_INLINE Product product_of_rows(const int32_t* offsets, ptrdiff_t steps, ptrdiff_t output_stride,
                                     Finish finish) {
  return {.row_offsets = offsets,
          .run_offsets = offsets,
          .runs = 1,
          .steps = steps,
          .output_stride = output_stride,
          .finish = finish};
}

// A panel's parts, and the address to prefetch at the next step.
struct Panel {
  const std::byte* biases;
  const std::byte* weights;
  const std::byte* prefetch;
  ptrdiff_t prefetch_step;
};

// Each multiplies by one panel and returns the next, which it has prefetched meanwhile.
const std::byte* multiply_floats(const Product& product);
// int8 weights. The input is centred bytes or, without a dot product, int16.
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

}  // namespace sprat::kernels::SPRAT_SET

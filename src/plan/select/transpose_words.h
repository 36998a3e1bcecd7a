#pragma once

#include <cstddef>
#include <cstdint>

namespace sprat {

// Transposes `rows` by `columns` words of 1, 2, 4 or 8 bytes: the bulk of packing weights. Strides are in
// bytes.
void transpose_words(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                     int64_t rows, int64_t columns, int64_t word_bytes);

// The weights of neighbouring outputs, a row for each.
struct WeightRows {
  const std::byte* first;
  int64_t stride;
  int64_t count;
};

// Writes one run of a matrix product's panel, [words][width][word_bytes], from `bytes` of each row. What is
// missing from the last word is left as it was.
void pack_run(std::byte* to, int64_t width, WeightRows rows, int64_t bytes, int64_t word_bytes);

}  // namespace sprat

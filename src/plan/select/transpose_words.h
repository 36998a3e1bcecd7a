#pragma once

#include <cstddef>
#include <cstdint>

namespace sprat {

// Transposes `rows` by `columns` words of 2 or 4 bytes: the bulk of packing weights. Strides are in bytes.
void transpose_words(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                     int64_t rows, int64_t columns, int64_t word_bytes);

}  // namespace sprat

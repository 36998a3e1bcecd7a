// ONNX's MatMul takes weights as [inputs, outputs], and the graph's layers as [outputs, inputs].
#pragma once

#include <algorithm>
#include <cstdint>

namespace sprat::onnx {

// Both matrices are dense, with the first of each two 4-bit elements in the low half of their byte.
inline void transpose_nibbles(const uint8_t* from, int64_t rows, int64_t columns, uint8_t* to) {
  constexpr int64_t band = 64;  // Of rows, whose lines stay in the cache.
  const auto at = [&](int64_t row, int64_t column) {
    const auto i = static_cast<uint64_t>(row * columns + column);
    return from[i / 2] >> (i % 2 * 4) & 15;
  };
  std::fill_n(to, (rows * columns + 1) / 2, uint8_t{0});
  for (int64_t first = 0; first < rows; first += band) {
    const int64_t end = std::min(first + band, rows);
    if (rows % 2 == 0 && columns % 2 == 0) {
      // Two bytes give two bytes.
      for (int64_t pair = 0; pair < columns / 2; ++pair) {
        for (int64_t row = first; row < end; row += 2) {
          const uint8_t upper = from[row * (columns / 2) + pair];
          const uint8_t lower = from[(row + 1) * (columns / 2) + pair];
          to[pair * rows + (row >> 1)] = static_cast<uint8_t>((upper & 15) | lower << 4);
          to[pair * rows + ((rows + row) >> 1)] = static_cast<uint8_t>(upper >> 4 | (lower & 240));
        }
      }
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        const auto i = static_cast<uint64_t>(column * rows + row);
        to[i / 2] |= static_cast<uint8_t>(at(row, column) << (i % 2 * 4));
      }
    }
  }
}

}  // namespace sprat::onnx

#include "plan/select/transpose_words.h"

#include <algorithm>
#include <cstring>

namespace sprat {
namespace {

template <class Word>
void transpose_4x4(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride) {
  typedef Word Four __attribute__((vector_size(4 * sizeof(Word))));
  Four rows[4];
  for (int64_t i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Four));
  // Interleaving the first two rows with the last two, twice over, transposes them.
  Four mixed[4];
  const auto interleave = [](Four(&to)[4], const Four(&from)[4]) {
    for (size_t i = 0; i < 2; ++i) {
      to[2 * i] = __builtin_shufflevector(from[i], from[i + 2], 0, 4, 1, 5);
      to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 2], 2, 6, 3, 7);
    }
  };
  interleave(mixed, rows);
  interleave(rows, mixed);
  for (int64_t i = 0; i < 4; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Four));
}

template <class Word>
void transpose(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr auto size = static_cast<int64_t>(sizeof(Word));
  // Columns at a time, so that the result's lines stay in cache until they are full.
  constexpr int64_t block = 64;
  for (int64_t first = 0; first < columns; first += block) {
    const int64_t end = std::min(first + block, columns);
    for (int64_t row = 0; row < rows; row += 4) {
      int64_t column = first;
      for (; row + 4 <= rows && column + 4 <= end; column += 4) {
        // The file is cold, and these pieces are too short for the CPU to see the next one coming.
        __builtin_prefetch(from + (row + 8 + column / 4 % 4) * from_stride + column / 16 * 16 * size);
        transpose_4x4<Word>(to + column * to_stride + row * size, to_stride,
                            from + row * from_stride + column * size, from_stride);
      }
      for (; column < end; ++column) {
        for (int64_t r = row; r < std::min(row + 4, rows); ++r)
          std::memcpy(to + column * to_stride + r * size, from + r * from_stride + column * size, size);
      }
    }
  }
}

}  // namespace

void transpose_words(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                     int64_t rows, int64_t columns, int64_t word_bytes) {
  const auto function = word_bytes == 8   ? transpose<uint64_t>
                        : word_bytes == 4 ? transpose<uint32_t>
                                          : transpose<uint16_t>;
  function(to, to_stride, from, from_stride, rows, columns);
}

void pack_run(std::byte* to, int64_t width, WeightRows rows, int64_t bytes, int64_t word_bytes) {
  const int64_t whole = bytes / word_bytes;
  const int64_t rest = bytes % word_bytes;
  transpose_words(to, width * word_bytes, rows.first, rows.stride, rows.count, whole, word_bytes);
  for (int64_t row = 0; row < rows.count && rest != 0; ++row)
    std::memcpy(to + (whole * width + row) * word_bytes, rows.first + row * rows.stride + whole * word_bytes,
                rest);
}

}  // namespace sprat

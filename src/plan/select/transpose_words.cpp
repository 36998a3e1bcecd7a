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
  const auto low = [](Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const Four mixed[] = {low(rows[0], rows[2]), low(rows[1], rows[3]), high(rows[0], rows[2]),
                        high(rows[1], rows[3])};
  const Four columns[] = {low(mixed[0], mixed[1]), high(mixed[0], mixed[1]), low(mixed[2], mixed[3]),
                          high(mixed[2], mixed[3])};
  for (int64_t i = 0; i < 4; ++i) std::memcpy(to + i * to_stride, &columns[i], sizeof(Four));
}

template <class Word>
void transpose(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr auto size = static_cast<int64_t>(sizeof(Word));
  constexpr int64_t block =
      64;  // Columns at a time, so that the result's lines stay in cache until they are full.
  for (int64_t first = 0; first < columns; first += block) {
    const int64_t end = std::min(first + block, columns);
    for (int64_t row = 0; row < rows; row += 4) {
      int64_t column = first;
      for (; row + 4 <= rows && column + 4 <= end; column += 4) {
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
  (word_bytes == 4 ? transpose<uint32_t> : transpose<uint16_t>)(to, to_stride, from, from_stride, rows,
                                                                columns);
}

}  // namespace sprat

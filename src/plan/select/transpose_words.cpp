#include "plan/select/transpose_words.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace sprat {
namespace {

// Of the square that is transposed in registers.
template <class Word>
constexpr int64_t side = std::max<int64_t>(4, 16 / sizeof(Word));

template <class Word, int... Lane>
void transpose_square(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                      std::integer_sequence<int, Lane...> /*lanes*/) {
  constexpr int count = sizeof...(Lane);
  typedef Word Row __attribute__((vector_size(count * sizeof(Word))));
  Row rows[count];
  (std::memcpy(&rows[Lane], from + Lane * from_stride, sizeof(Row)), ...);
  // Interleaving the first half of the rows with the second, once for each bit of their number, transposes
  // them.
#pragma GCC unroll 4
  for (int bit = 1; bit < count; bit *= 2) {
    Row mixed[count];
#pragma GCC unroll 8
    for (int64_t i = 0; i < count / 2; ++i) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + count / 2], (Lane / 2 + Lane % 2 * count)...);
      mixed[2 * i + 1] =
          __builtin_shufflevector(rows[i], rows[i + count / 2], ((count + Lane) / 2 + Lane % 2 * count)...);
    }
    ((rows[Lane] = mixed[Lane]), ...);
  }
  (std::memcpy(to + Lane * to_stride, &rows[Lane], sizeof(Row)), ...);
}

template <class Word>
void transpose(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr auto size = static_cast<int64_t>(sizeof(Word));
  constexpr int64_t count = side<Word>;
  // Columns at a time, so that the result's lines stay in cache until they are full.
  constexpr int64_t block = 64;
  for (int64_t first = 0; first < columns; first += block) {
    const int64_t end = std::min(first + block, columns);
    for (int64_t row = 0; row < rows; row += count) {
      int64_t column = first;
      for (; row + count <= rows && column + count <= end; column += count) {
        // The file is cold, and these pieces are too short for the CPU to see the next one coming.
        __builtin_prefetch(from + (row + 2 * count + column / count % 4) * from_stride +
                           column / 16 * 16 * size);
        transpose_square<Word>(to + column * to_stride + row * size, to_stride,
                               from + row * from_stride + column * size, from_stride,
                               std::make_integer_sequence<int, count>());
      }
      for (; column < end; ++column) {
        for (int64_t r = row; r < std::min(row + count, rows); ++r)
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
                        : word_bytes == 2 ? transpose<uint16_t>
                                          : transpose<uint8_t>;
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

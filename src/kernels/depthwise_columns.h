// The input of 8-bit depthwise convolutions, as columns of interleaved rows.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// A band of output rows, a chunk of their pixels and a block of channels.
struct Patch {
  ptrdiff_t y;
  ptrdiff_t rows;
  ptrdiff_t x;
  ptrdiff_t pixels;
  ptrdiff_t columns;  // Of the input, for whole tiles.
  ptrdiff_t channel;
  ptrdiff_t channels;
  const std::byte* weights;
};

// One column of two or four input rows: four vectors, in which each 32-bit lane holds one channel of all the
// rows.
template <int Bytes>
struct Column {
  Vec<int32_t, Bytes> quarters[4];
};

template <int Bytes, int Depth>
SPRAT_INLINE Column<Bytes> interleave_rows(const Vec<uint8_t, Bytes> (&rows)[Depth]) {
  using Codes = Vec<uint8_t, Bytes>;
  Codes low[2];
  Codes high[2];
  SPRAT_UNROLL
  for (int i = 0; i < 2; ++i) {
    // Pairs of rows, or each row widened to 16 bits.
    const Codes first = rows[i * Depth / 2];
    const Codes second = Depth == 4 ? rows[(2 * i + 1) % Depth] : Codes{};
    low[i] = interleave<8, false>(first, second);
    high[i] = interleave<8, true>(first, second);
  }
  const auto words = [](Codes codes) { return bits_as<Vec<int32_t, Bytes>>(codes); };
  constexpr int bits = geometry.widening_dot ? 64 : 16;
  return {{words(interleave<bits, false>(low[0], low[1])), words(interleave<bits, true>(low[0], low[1])),
           words(interleave<bits, false>(high[0], high[1])),
           words(interleave<bits, true>(high[0], high[1]))}};
}

// Vectors of bytes, side by side.
template <int Count, class V>
SPRAT_INLINE auto concatenate(const V* pieces) {
  if constexpr (Count == 1) {
    return *pieces;
  } else {
    using Half = Vec<int64_t, Count / 2 * sizeof(V)>;
    const auto low = bits_as<Half>(concatenate<Count / 2>(pieces));
    const auto high = bits_as<Half>(concatenate<Count / 2>(pieces + Count / 2));
    return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
      return bits_as<Vec<uint8_t, Count * sizeof(V)>>(__builtin_shufflevector(low, high, I...));
    }(std::make_integer_sequence<int, Count * sizeof(V) / 8>());
  }
}

// Reads a group of `Depth` of a patch's input rows, a column at a time. Rows outside the input come from a
// vector of padding at the start of scratch. `Used` says how many rows are read; the second fills up the
// group. Rows go by `unroll`, since GCC keeps in memory an array that a loop indexes.
template <int Bytes, int Depth, int Used = Depth>
class GroupReader {
 public:
  SPRAT_INLINE GroupReader(const Work& work, const Patch& patch, ptrdiff_t first_row, ptrdiff_t first_column)
      : channels_(patch.channels) {
    const auto& p = params_of<DepthwiseParams>(work);
    const ptrdiff_t height = (patch.rows - 1) * p.rows.stride + p.rows.size;
    unroll<Used>([&]<int I>() __attribute__((always_inline)) {
      const ptrdiff_t y = patch.y * p.rows.stride - p.rows.pad + (first_row + I) * p.rows.dilation;
      const bool inside =
          first_row + I < height && y >= 0 && y < p.rows.input && first_column < p.columns.input;
      const ptrdiff_t pixel = (y - work.input_first_row) * p.columns.input + first_column;
      from_[I] = inside ? work.input + pixel * p.channels + patch.channel : work.scratch;
      steps_[I] = inside ? p.channels : 0;
    });
  }

  // The next column, which must lie inside the input.
  template <bool Whole>
  SPRAT_INLINE Column<Bytes> next() {
    return next<Whole, 1>([](const std::byte* from, ptrdiff_t, int)
                              __attribute__((always_inline)) { return from; });
  }

  // The same for vectors made of `Pieces` columns. `locate(from, step, piece)` gives the address of each,
  // from the first one's and the step to its neighbour.
  template <bool Whole, int Pieces, class Locate>
  SPRAT_INLINE Column<Bytes> next(Locate locate) {
    using Piece = Vec<uint8_t, Bytes / Pieces>;
    Vec<uint8_t, Bytes> rows[Depth];
    unroll<Used>([&]<int I>() __attribute__((always_inline)) {
      Piece pieces[Pieces];
      SPRAT_UNROLL
      for (int j = 0; j < Pieces; ++j)
        pieces[j] = load_first<Piece>(locate(from_[I], steps_[I], j), Whole ? Bytes / Pieces : channels_);
      rows[I] = centre(concatenate<Pieces>(pieces));
      from_[I] += steps_[I];
    });
    SPRAT_UNROLL
    for (int i = Used; i < Depth; ++i) rows[i] = rows[1];
    return interleave_rows<Bytes>(rows);
  }

 private:
  const std::byte* from_[Used];
  ptrdiff_t steps_[Used];
  ptrdiff_t channels_;
};

template <int Bytes, int Depth>
SPRAT_INLINE Column<Bytes> padding_column(const Work& work) {
  const auto codes = centre(load<Vec<uint8_t, Bytes>>(work.scratch));
  const auto words =
      bits_as<Vec<int32_t, Bytes>>(Depth == 4 ? codes : interleave<8, false>(codes, decltype(codes){}));
  return {{words, words, words, words}};
}

}  // namespace sprat::kernels::SPRAT_SET

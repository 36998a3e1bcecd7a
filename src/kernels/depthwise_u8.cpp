// Depthwise convolution on dot products. params.h explains bands, groups and blocks.
#include "kernels/depthwise.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr int depth = geometry.int8_depth();
constexpr int tile = geometry.depthwise_tile();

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

// Stores four vectors, in which each 32-bit lane holds one channel of all the rows.
template <class Codes>
SPRAT_INLINE void store_interleaved(std::byte* to, const Codes (&rows)[depth]) {
  Codes low[2];
  Codes high[2];
  SPRAT_UNROLL
  for (int i = 0; i < 2; ++i) {
    // Pairs of rows, or each row widened to 16 bits.
    const Codes first = rows[i * depth / 2];
    const Codes second = depth == 4 ? rows[(2 * i + 1) % depth] : Codes{};
    low[i] = interleave<8, false>(first, second);
    high[i] = interleave<8, true>(first, second);
  }
  store(to, interleave<16, false>(low[0], low[1]));
  store(to + sizeof(Codes), interleave<16, true>(low[0], low[1]));
  store(to + 2 * sizeof(Codes), interleave<16, false>(high[0], high[1]));
  store(to + 3 * sizeof(Codes), interleave<16, true>(high[0], high[1]));
}

// Fills scratch with [groups][columns][4] vectors. Scratch begins with a row of padding.
template <int Bytes>
void interleave_patch(const Work& work, const Patch& patch, std::byte* to) {
  using Codes = Vec<uint8_t, Bytes>;
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t stride = p.channels;
  const ptrdiff_t channels = patch.channels;
  const ptrdiff_t top = patch.y * p.rows.stride - p.rows.pad;
  const ptrdiff_t height = (patch.rows - 1) * p.rows.stride + p.rows.size;
  const ptrdiff_t left = patch.x * p.columns.stride - p.columns.pad;
  const ptrdiff_t begin = least(most(-left, 0), patch.columns);
  const ptrdiff_t end = most(least(p.columns.input - left, patch.columns), begin);
  const Codes padding = splat<Codes>(static_cast<uint8_t>(p.pad_code));
  const Codes interleaved_padding = depth == 4 ? padding : interleave<8, false>(padding, Codes{});
  const auto pad = [&](ptrdiff_t columns) {
    for (ptrdiff_t i = 0; i < 4 * columns; ++i, to += Bytes) store(to, interleaved_padding);
  };
  store(work.scratch, padding);

  for (ptrdiff_t first = 0; first < height; first += depth) {
    const std::byte* from[depth];
    ptrdiff_t steps[depth];
    SPRAT_UNROLL
    for (int i = 0; i < depth; ++i) {
      const ptrdiff_t y = top + (first + i) * p.rows.dilation;
      const bool inside = first + i < height && y >= 0 && y < p.rows.input && begin < end;
      from[i] = inside ? work.input + ((y - work.input_first_row) * p.columns.input + left + begin) * stride +
                             patch.channel
                       : work.scratch;
      steps[i] = inside ? stride : 0;
    }
    pad(begin);
    for (ptrdiff_t column = begin; column < end; ++column, to += 4 * sizeof(Codes)) {
      Codes rows[depth];
      SPRAT_UNROLL
      for (int i = 0; i < depth; ++i) {
        rows[i] = load_first<Codes>(from[i], channels);
        from[i] += steps[i];
      }
      store_interleaved(to, rows);
    }
    pad(patch.columns - end);
  }
}

template <int Size, int Stride, int Bytes>
void convolve_patch(const Work& work, const Patch& patch) {
  using Words = Vec<int32_t, Bytes>;
  const auto& p = params_of<DepthwiseParams>(work);
  std::byte* interleaved = work.scratch + 64;
  interleave_patch<Bytes>(work, patch, interleaved);

  constexpr ptrdiff_t column_bytes = 4 * sizeof(Words);
  const Axis columns = p.columns;
  const ptrdiff_t stride = p.channels;
  const ptrdiff_t channels = patch.channels;
  const ptrdiff_t group_bytes = patch.columns * column_bytes;
  const ptrdiff_t tap_row_bytes = (Size == 0 ? columns.size : Size) * ptrdiff_t{vector_bytes};
  const ptrdiff_t quarter_bytes = p.row_groups * tap_row_bytes;
  const std::byte* block = patch.weights;
  const CodePacker<Bytes> pack(p.range);

  for (ptrdiff_t row = 0; row < patch.rows; ++row) {
    const ptrdiff_t first_tap = row * p.rows.stride;
    const ptrdiff_t groups = (first_tap + p.rows.size - 1) / depth - first_tap / depth + 1;
    const std::byte* input = interleaved + first_tap / depth * group_bytes;
    const std::byte* taps = block + 8 * sizeof(I32) + row * 4 * quarter_bytes;
    std::byte* output =
        work.output + ((patch.y + row - work.row_begin) * columns.output + patch.x) * stride + patch.channel;

    // One of the block's four vectors, for a tile of pixels.
    const auto quarter = [&](ptrdiff_t j, Words(&sums)[tile]) __attribute__((always_inline)) {
      SPRAT_UNROLL
      for (Words& sum : sums) sum = load<Words>(block + j * vector_bytes);
      const std::byte* from = input + j * Bytes;
      const std::byte* weights = taps + j * quarter_bytes;
      ptrdiff_t left = groups;
      do {
        slide_window<Size, Stride>(sums, weights, columns,
                                   [&](ptrdiff_t i) { return load<Words>(from + i * column_bytes); });
        from += group_bytes;
        weights += tap_row_bytes;
      } while (--left != 0);
      const auto scale = load<Vec<float, Bytes>>(block + (4 + j) * vector_bytes);
      SPRAT_UNROLL
      for (Words& sum : sums) sum = rescale(sum, scale);
    };

    for (ptrdiff_t pixels = patch.pixels; pixels > 0; pixels -= tile) {
      Words even[tile];
      Words odd[tile];
      Vec<int16_t, Bytes> first_half[tile];
      quarter(0, even);
      quarter(1, odd);
      SPRAT_UNROLL
      for (int x = 0; x < tile; ++x) first_half[x] = pack.pair(even[x], odd[x]);
      quarter(2, even);
      quarter(3, odd);
      // Narrowing undoes the order of the interleaving.
      SPRAT_UNROLL
      for (ptrdiff_t x = 0; x < tile; ++x) {
        if (x < pixels)
          store_first(output + x * stride, pack.join(first_half[x], pack.pair(even[x], odd[x])), channels);
      }
      if (pixels > tile) {
        input += tile * (columns.stride * column_bytes);
        output += tile * stride;
      }
    }
  }
}

template <int Size, int Stride>
void convolve_rows(const Work& work) {
  constexpr int half_bytes = vector_bytes > 16 ? vector_bytes / 2 : vector_bytes;
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t block_vectors = 8 + ptrdiff_t{4} * p.band_rows * p.row_groups * p.columns.size;
  Patch patch = {};
  for (patch.y = work.row_begin; patch.y < work.row_end; patch.y += p.band_rows) {
    patch.rows = least(p.band_rows, work.row_end - patch.y);
    for (patch.x = 0; patch.x < p.columns.output; patch.x += p.chunk_columns) {
      patch.pixels = least(p.chunk_columns, p.columns.output - patch.x);
      patch.columns = (round_up(patch.pixels, tile) - 1) * p.columns.stride +
                      (p.columns.size - 1) * ptrdiff_t{p.columns.dilation} + 1;
      for (patch.channel = work.channel_begin; patch.channel < work.channel_end;
           patch.channel += vector_bytes) {
        patch.channels = least(vector_bytes, work.channel_end - patch.channel);
        patch.weights = work.operands[0] + patch.channel * block_vectors;
        if (patch.channels <= half_bytes) {
          convolve_patch<Size, Stride, half_bytes>(work, patch);
        } else {
          convolve_patch<Size, Stride, vector_bytes>(work, patch);
        }
      }
    }
  }
}

}  // namespace

Status depthwise_u8(const Work& work) {
  with_window(params_of<DepthwiseParams>(work).columns,
              [&]<int Size, int Stride>() { convolve_rows<Size, Stride>(work); });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

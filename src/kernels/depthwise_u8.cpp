// Depthwise convolution on dot products. params.h explains bands, groups and blocks.
#include "kernels/depthwise.h"
#include "kernels/depthwise_3x3.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr int depth = geometry.int8_depth();
constexpr int tile = geometry.depthwise_tile();

// Writes [groups][columns] of the patch's input.
template <int Bytes>
void interleave_patch(const Work& work, const Patch& patch, Column<Bytes>* to) {
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t height = (patch.rows - 1) * p.rows.stride + p.rows.size;
  const ptrdiff_t left = patch.x * p.columns.stride - p.columns.pad;
  const ptrdiff_t columns = patch.columns;
  const ptrdiff_t begin = least(most(-left, 0), columns);
  const ptrdiff_t end = most(least(p.columns.input - left, columns), begin);
  const Column<Bytes> padding = padding_column<Bytes, depth>(work);
  const auto append = [&](const Column<Bytes>& column) __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int j = 0; j < 4; ++j) to->quarters[j] = column.quarters[j];
    ++to;
  };
  for (ptrdiff_t first = 0; first < height; first += depth) {
    GroupReader<Bytes, depth> reader(work, patch, first, most(left, 0));
    for (ptrdiff_t x = 0; x < begin; ++x) append(padding);
    for (ptrdiff_t x = begin; x < end; ++x) append(reader.template next<false>());
    for (ptrdiff_t x = end; x < columns; ++x) append(padding);
  }
}

template <int Size, int Stride, int Bytes>
void convolve_patch(const Work& work, const Patch& patch) {
  using Words = Vec<int32_t, Bytes>;
  const auto& p = params_of<DepthwiseParams>(work);
  std::byte* interleaved = work.scratch + 64;
  interleave_patch(work, patch, reinterpret_cast<Column<Bytes>*>(interleaved));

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
      for (int x = 0; x < tile; ++x) first_half[x] = narrow_signed(even[x], odd[x]);
      quarter(2, even);
      quarter(3, odd);
      // Narrowing undoes the order of the interleaving.
      SPRAT_UNROLL
      for (ptrdiff_t x = 0; x < tile; ++x) {
        if (x < pixels)
          store_first(output + x * stride, pack.join(first_half[x], narrow_signed(even[x], odd[x])),
                      channels);
      }
      if (pixels > tile) {
        input += tile * (columns.stride * column_bytes);
        output += tile * stride;
      }
    }
  }
}

template <int Size, int Stride>
SPRAT_INLINE void convolve_block(const Work& work, const Patch& patch) {
  if constexpr (Size == 3 && geometry.slides_in_registers()) {
    if (params_of<DepthwiseParams>(work).in_registers != 0) return convolve_3x3<Stride>(work, patch);
  }
  if constexpr (vector_bytes > 16) {
    if (patch.channels <= vector_bytes / 2)
      return convolve_patch<Size, Stride, vector_bytes / 2>(work, patch);
  }
  convolve_patch<Size, Stride, vector_bytes>(work, patch);
}

template <int Size, int Stride>
void convolve_rows(const Work& work) {
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t block_vectors = 8 + ptrdiff_t{4} * p.band_rows * p.row_groups * p.columns.size;
  store(work.scratch, splat<U8>(static_cast<uint8_t>(p.pad_code)));
  Patch patch = {};
  // Down the rows first: neighbouring bands share input rows, and all share the block's weights.
  for (patch.x = 0; patch.x < p.columns.output; patch.x += p.chunk_columns) {
    patch.pixels = least(p.chunk_columns, p.columns.output - patch.x);
    patch.columns = (round_up(patch.pixels, tile) - 1) * p.columns.stride +
                    (p.columns.size - 1) * ptrdiff_t{p.columns.dilation} + 1;
    for (patch.channel = work.channel_begin; patch.channel < work.channel_end;
         patch.channel += vector_bytes) {
      patch.channels = least(vector_bytes, work.channel_end - patch.channel);
      patch.weights = work.operands[0] + patch.channel * block_vectors;
      for (patch.y = work.row_begin; patch.y < work.row_end; patch.y += p.band_rows) {
        patch.rows = least(p.band_rows, work.row_end - patch.y);
        convolve_block<Size, Stride>(work, patch);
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

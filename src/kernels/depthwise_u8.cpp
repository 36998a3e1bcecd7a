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

// One column of `depth` input rows: four vectors, in which each 32-bit lane holds one channel of all the
// rows.
template <int Bytes>
struct Column {
  Vec<int32_t, Bytes> quarters[4];
};

template <int Bytes>
SPRAT_INLINE Column<Bytes> interleave_rows(const Vec<uint8_t, Bytes> (&rows)[depth]) {
  using Codes = Vec<uint8_t, Bytes>;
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
  const auto words = [](Codes codes) { return bits_as<Vec<int32_t, Bytes>>(codes); };
  constexpr int bits = geometry.widening_dot ? 64 : 16;
  return {{words(interleave<bits, false>(low[0], low[1])), words(interleave<bits, true>(low[0], low[1])),
           words(interleave<bits, false>(high[0], high[1])),
           words(interleave<bits, true>(high[0], high[1]))}};
}

// Reads a group of a patch's input rows, a column at a time. Rows outside the input come from a vector of
// padding at the start of scratch. `Used` says how many of the group's rows have weights.
template <int Bytes, int Used = depth>
class GroupReader {
 public:
  SPRAT_INLINE GroupReader(const Work& work, const Patch& patch, ptrdiff_t first_row)
      : channels_(patch.channels) {
    const auto& p = params_of<DepthwiseParams>(work);
    const ptrdiff_t height = (patch.rows - 1) * p.rows.stride + p.rows.size;
    const ptrdiff_t x = most(patch.x * p.columns.stride - p.columns.pad, 0);
    SPRAT_UNROLL
    for (int i = 0; i < Used; ++i) {
      const ptrdiff_t y = patch.y * p.rows.stride - p.rows.pad + (first_row + i) * p.rows.dilation;
      const bool inside = first_row + i < height && y >= 0 && y < p.rows.input && x < p.columns.input;
      from_[i] = inside ? work.input + ((y - work.input_first_row) * p.columns.input + x) * p.channels +
                              patch.channel
                        : work.scratch;
      steps_[i] = inside ? p.channels : 0;
    }
  }

  // The next column that lies inside the input.
  template <bool Whole>
  SPRAT_INLINE Column<Bytes> next() {
    Vec<uint8_t, Bytes> rows[depth];
    SPRAT_UNROLL
    for (int i = 0; i < Used; ++i) {
      rows[i] = centre(load_first<Vec<uint8_t, Bytes>>(from_[i], Whole ? Bytes : channels_));
      from_[i] += steps_[i];
    }
    SPRAT_UNROLL
    for (int i = Used; i < depth; ++i) rows[i] = rows[Used - 1];
    return interleave_rows<Bytes>(rows);
  }

 private:
  const std::byte* from_[Used];
  ptrdiff_t steps_[Used];
  ptrdiff_t channels_;
};

template <int Bytes>
SPRAT_INLINE Column<Bytes> padding_column(const Work& work) {
  const auto codes = centre(load<Vec<uint8_t, Bytes>>(work.scratch));
  const auto words =
      bits_as<Vec<int32_t, Bytes>>(depth == 4 ? codes : interleave<8, false>(codes, decltype(codes){}));
  return {{words, words, words, words}};
}

// Writes [groups][columns] of the patch's input.
template <int Bytes>
void interleave_patch(const Work& work, const Patch& patch, Column<Bytes>* to) {
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t height = (patch.rows - 1) * p.rows.stride + p.rows.size;
  const ptrdiff_t left = patch.x * p.columns.stride - p.columns.pad;
  const ptrdiff_t columns = patch.columns;
  const ptrdiff_t begin = least(most(-left, 0), columns);
  const ptrdiff_t end = most(least(p.columns.input - left, columns), begin);
  const Column<Bytes> padding = padding_column<Bytes>(work);
  const auto append = [&](const Column<Bytes>& column) __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int j = 0; j < 4; ++j) to->quarters[j] = column.quarters[j];
    ++to;
  };
  for (ptrdiff_t first = 0; first < height; first += depth) {
    GroupReader<Bytes> reader(work, patch, first);
    for (ptrdiff_t x = 0; x < begin; ++x) append(padding);
    for (ptrdiff_t x = begin; x < end; ++x) append(reader.template next<false>());
    for (ptrdiff_t x = end; x < columns; ++x) append(padding);
  }
}

// Adds the three columns' products to the sums of a band.
template <int Band, int Bytes, class Words>
SPRAT_INLINE void multiply_3x3(Words (&sums)[Band][4], [[maybe_unused]] const Words (&biases)[4],
                               const std::byte* block, const Column<Bytes>& left, const Column<Bytes>& middle,
                               const Column<Bytes>& right) {
  const std::byte* weights = block + 8 * sizeof(I32);
  const auto input = [&](ptrdiff_t tap, ptrdiff_t i) {
    return (tap == 0 ? left : tap == 1 ? middle : right).quarters[i % 4];
  };
#ifdef SPRAT_NEON
  // Arm has no operands in memory, so loads come in pairs, and ahead of their use.
  const auto load_biases = [&]() __attribute__((always_inline)) {
    SPRAT_UNROLL
    for (int row = 0; row < Band; ++row) {
      load_two<0>(sums[row], block);
      load_two<2>(sums[row], block);
    }
  };
  for_weights<12 * Band, Words>(weights, load_biases, [&]<int I>(Words taps) __attribute__((always_inline)) {
    Words& sum = sums[I / 12][I / 3 % 4];
    sum = dot(sum, input(I % 3, I / 3), taps);
    asm volatile("" : "+w"(sum));
  });
#else
  // Tap by tap across all the sums, so that no instruction waits for the one before.
  SPRAT_UNROLL
  for (ptrdiff_t tap = 0; tap < 3; ++tap) {
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 4 * Band; ++i) {
      Words& sum = sums[i / 4][i % 4];
      sum = dot(tap == 0 ? biases[i % 4] : sum, input(tap, i),
                load<Words>(weights + (3 * i + tap) * vector_bytes));
    }
  }
#endif
}

// A 3x3 window whose band is one group. With 32 registers its three columns never leave them, and loading and
// interleaving overlap with the products.
template <int Stride, int Bytes, bool Whole, bool Bounded = false, bool Rectified = false>
void slide_3x3(const Work& work, const Patch& patch) {
  using Words = Vec<int32_t, Bytes>;
  constexpr int band = Stride == 1 ? 2 : 1;
  const auto& p = params_of<DepthwiseParams>(work);
  const ptrdiff_t stride = p.channels;
  const ptrdiff_t row_bytes = p.columns.output * stride;
  const ptrdiff_t next_row = patch.rows > 1 ? row_bytes : 0;
  const ptrdiff_t channels = Whole ? Bytes : patch.channels;
  const size_t width = p.columns.input;
  const std::byte* block = patch.weights;
  std::byte* output = work.output + (patch.y - work.row_begin) * row_bytes + patch.x * stride + patch.channel;
  const CodePacker<Bytes> pack(p.range);
  Vec<float, Bytes> scales[4];
  Words biases[4];
  SPRAT_UNROLL
  for (ptrdiff_t j = 0; j < 4; ++j) {
    biases[j] = load<Words>(block + j * vector_bytes);
    scales[j] = load<Vec<float, Bytes>>(block + (4 + j) * vector_bytes);
  }

  GroupReader<Bytes, band + 2> reader(work, patch, 0);
  ptrdiff_t x = patch.x * Stride - p.columns.pad;
  const auto next = [&]() __attribute__((always_inline)) {
    return __builtin_expect(static_cast<size_t>(x++) < width, 1) ? reader.template next<Whole>()
                                                                 : padding_column<Bytes>(work);
  };
  ptrdiff_t pixels = patch.pixels;
  // Computes a pixel, reading its new columns into the last one or two arguments, and says whether more
  // follow.
  const auto step = [&](const Column<Bytes>& left, Column<Bytes>& middle,
                        Column<Bytes>& right) __attribute__((always_inline)) {
    if constexpr (Stride == 2) middle = next();
    right = next();
    Words sums[band][4];
    multiply_3x3(sums, biases, block, left, middle, right);
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < 4 * band; ++i) sums[i / 4][i % 4] = rescale(sums[i / 4][i % 4], scales[i % 4]);
    // A band without its second row writes the first last, to the same place.
    SPRAT_UNROLL
    for (ptrdiff_t row = band - 1; row >= 0; --row) {
      store_first(
          output + row * next_row,
          pack.template join<Rectified, Bounded>(sums[row][0], sums[row][1], sums[row][2], sums[row][3]),
          channels);
    }
    output += stride;
    return --pixels != 0;
  };
  Column<Bytes> a = next();
  Column<Bytes> b = Stride == 1 ? next() : Column<Bytes>{};
  Column<Bytes> c;
  while (step(a, b, c)) {
    // Where a move costs as much as a product, the columns change roles instead.
    if constexpr (vector_bytes == 16 && Whole) {
      if (!(Stride == 1 ? step(b, c, a) && step(c, a, b) : step(c, b, a))) break;
    } else {
      a = Stride == 1 ? b : c;
      b = c;
    }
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

template <int Size, int Stride, int Bytes>
SPRAT_INLINE void convolve_block(const Work& work, const Patch& patch) {
  if constexpr (Size == 3 && geometry.slides_in_registers()) {
    if (params_of<DepthwiseParams>(work).in_registers != 0) {
      if (patch.channels != Bytes) return slide_3x3<Stride, Bytes, false>(work, patch);
      const auto& p = params_of<DepthwiseParams>(work);
      if (narrows_by_halves && p.bounded == 0) return slide_3x3<Stride, Bytes, true>(work, patch);
      return (CodePacker<Bytes>(p.range).rectified ? slide_3x3<Stride, Bytes, true, true, true>
                                                   : slide_3x3<Stride, Bytes, true, true>)(work, patch);
    }
  }
  convolve_patch<Size, Stride, Bytes>(work, patch);
}

template <int Size, int Stride>
void convolve_rows(const Work& work) {
  constexpr int half_bytes = vector_bytes > 16 ? vector_bytes / 2 : vector_bytes;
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
        if (patch.channels <= half_bytes) {
          convolve_block<Size, Stride, half_bytes>(work, patch);
        } else {
          convolve_block<Size, Stride, vector_bytes>(work, patch);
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

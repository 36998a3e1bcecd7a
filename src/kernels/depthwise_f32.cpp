#include "kernels/depthwise.h"
#include "kernels/elementwise.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr int any_border = 64;  // Then the tile may also reach past the end of the output.

// One tile of an output row, over the channels' bytes from `begin` to `end`. Only the general version takes a
// partial vector. Up to `Border` of the tile's columns at either end may lie outside the input.
template <int Size, int Stride, int Pixels, int Border>
void convolve_tile(const Work& work, ptrdiff_t y, ptrdiff_t x, ptrdiff_t begin, ptrdiff_t end) {
  const auto& p = params_of<DepthwiseParams>(work);
  const Axis columns = p.columns;
  const ptrdiff_t pixel_bytes = p.channels * ptrdiff_t{4};
  const ptrdiff_t row_bytes = columns.input * pixel_bytes;
  const ptrdiff_t top = y * p.rows.stride - p.rows.pad;
  const ptrdiff_t left = x * columns.stride - columns.pad;
  const auto taps_within = [&](ptrdiff_t rows) {
    return rows <= 0 ? 0 : p.rows.dilation == 1 ? rows : ceil_div(rows, p.rows.dilation);
  };
  const ptrdiff_t first_tap = taps_within(-top);
  const ptrdiff_t end_tap = least(p.rows.size, taps_within(p.rows.input - top));
  const ptrdiff_t corner =
      (top + first_tap * p.rows.dilation - work.input_first_row) * row_bytes + left * pixel_bytes;
  const ptrdiff_t tap_bytes = p.rows.dilation * row_bytes;
  const ptrdiff_t weight_vectors = 1 + ptrdiff_t{p.rows.size} * columns.size;
  const ptrdiff_t pixels = Border == any_border ? least(Pixels, columns.output - x) : Pixels;
  const std::byte* input = work.input;
  // Only the last vector of all starts between blocks.
  const std::byte* block =
      work.operands[0] +
      (begin % vector_bytes == 0 ? begin : round_up(pixel_bytes, vector_bytes)) * weight_vectors;
  std::byte* output = work.output + ((y - work.row_begin) * columns.output + x) * pixel_bytes;
  const Clamp clamp(p.range);

  for (ptrdiff_t at = begin; at < end; at += vector_bytes, block += weight_vectors * vector_bytes) {
    const ptrdiff_t bytes = Size == 0 ? end - at : vector_bytes;
    F32 sums[Pixels];
    SPRAT_UNROLL
    for (F32& sum : sums) sum = load<F32>(block);
    ptrdiff_t row = corner + at;
    for (ptrdiff_t tap = first_tap; tap < end_tap; ++tap, row += tap_bytes) {
      slide_window<Size, Stride>(
          sums, block + (1 + tap * columns.size) * vector_bytes, columns, [&](ptrdiff_t i) {
            const bool near_end =
                Border == any_border || i < Border || i >= (Pixels - 1) * Stride + Size - Border;
            if (near_end && static_cast<size_t>(left + i) >= static_cast<size_t>(columns.input)) return F32{};
            return load_first<F32>(input + (row + i * pixel_bytes), bytes);
          });
    }
    SPRAT_UNROLL
    for (ptrdiff_t i = 0; i < Pixels; ++i) {
      if (i < pixels) store_first(output + i * pixel_bytes + at, clamp(sums[i]), bytes);
    }
  }
}

template <int Size, int Stride, int Pixels>
void convolve_rows(const Work& work) {
  const Axis& columns = params_of<DepthwiseParams>(work).columns;
  const ptrdiff_t begin = work.channel_begin * ptrdiff_t{4};
  const ptrdiff_t end = work.channel_end * ptrdiff_t{4};
  const ptrdiff_t whole_end = Size == 0 ? begin : end - (end - begin) % vector_bytes;
  const ptrdiff_t chunk = params_of<DepthwiseParams>(work).chunk_channels * ptrdiff_t{4};
  // Down the rows, a chunk of channels at a time, so that the rows that windows share stay in the first
  // cache.
  for (ptrdiff_t x = 0; x < columns.output; x += Pixels) {
    if constexpr (Size != 0) {
      const ptrdiff_t left = x * Stride - columns.pad;
      const ptrdiff_t overhang = most(-left, left + (Pixels - 1) * Stride + Size - columns.input);
      const auto convolve = x + Pixels > columns.output || overhang > Size / 2
                                ? convolve_tile<Size, Stride, Pixels, any_border>
                            : overhang > 0 ? convolve_tile<Size, Stride, Pixels, Size / 2>
                                           : convolve_tile<Size, Stride, Pixels, 0>;
      for (ptrdiff_t at = begin; at < whole_end; at += chunk) {
        for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y)
          convolve(work, y, x, at, least(at + chunk, whole_end));
      }
      if (whole_end != end && whole_end != begin) {
        for (ptrdiff_t y = work.row_begin; y < work.row_end; ++y)
          convolve(work, y, x, end - vector_bytes, end);
        continue;
      }
    }
    for (ptrdiff_t y = work.row_begin; y < work.row_end && whole_end != end; ++y)
      convolve_tile<0, 0, Pixels, any_border>(work, y, x, whole_end, end);
  }
}

// A window of one pixel, which is how a batch norm that follows no layer arrives.
void scale_and_shift(const Work& work, const DepthwiseParams& p) {
  const ptrdiff_t pixel_bytes = p.channels * ptrdiff_t{4};
  const std::byte* input = strip_input(work, {p.rows.input, p.columns.input, p.channels}, 4);
  std::byte* output = work.output;
  const std::byte* weights = work.operands[0];
  const ptrdiff_t begin = work.channel_begin * ptrdiff_t{4};
  const ptrdiff_t bytes = work.channel_end * ptrdiff_t{4} - begin;
  const Clamp clamp(p.range);
  for (ptrdiff_t pixels = ptrdiff_t{work.row_end - work.row_begin} * p.columns.output; pixels != 0;
       --pixels, input += pixel_bytes, output += pixel_bytes) {
    for_pieces<vector_bytes>(begin, bytes, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
      const F32 x = load_first<F32>(input + at, count);
      store_first(
          output + at,
          clamp(multiply_add(x, load<F32>(weights + 2 * at + vector_bytes), load<F32>(weights + 2 * at))),
          count);
    });
  }
}

bool is_identity(const Axis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
}

}  // namespace

Status depthwise_f32(const Work& work) {
  const auto& p = params_of<DepthwiseParams>(work);
  const Axis& columns = p.columns;
  if (is_identity(p.rows) && is_identity(columns)) {
    scale_and_shift(work, p);
    return Status::ok;
  }
  with_window(columns, [&]<int Size, int Stride>() {
    // The tile that wastes fewer pixels at the end of a row.
    if (round_up(columns.output, 7) < round_up(columns.output, 8))
      return convolve_rows<Size, Stride, 7>(work);
    convolve_rows<Size, Stride, 8>(work);
  });
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET

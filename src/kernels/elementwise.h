// Walking the part of an image that an elementwise kernel computes. Positions count elements from the start
// of the strip, in the streamed operand and in the result alike.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// The streamed operand at the start of the strip.
SPRAT_INLINE const std::byte* strip_input(const Work& work, const Extent& extent, ptrdiff_t element_bytes) {
  return work.input +
         (work.row_begin - work.input_first_row) * element_bytes * extent.columns * extent.channels;
}

// Calls step(position, count) for pieces of up to `Width` elements. In all but the last, `count` is a
// constant.
template <int Width, class Step>
SPRAT_INLINE void for_pieces(ptrdiff_t begin, ptrdiff_t count, Step step) {
  const ptrdiff_t end = begin + count;
  for (; begin + Width <= end; begin += Width) step(begin, ptrdiff_t{Width});
  if (begin < end) step(begin, end - begin);
}

template <int Width, class Step>
SPRAT_INLINE void for_elements(const Work& work, const Extent& extent, Step step) {
  const ptrdiff_t stride = extent.channels;
  const ptrdiff_t first = work.channel_begin;
  ptrdiff_t runs = ptrdiff_t{work.row_end - work.row_begin} * extent.columns;
  ptrdiff_t length = work.channel_end - first;
  if (length == stride) {
    length *= runs;
    runs = 1;
  }
  for (ptrdiff_t run = 0; run < runs; ++run) for_pieces<Width>(run * stride + first, length, step);
}

template <class Function>
Status map_floats(const Work& work, const Extent& extent, Function function) {
  const std::byte* input = strip_input(work, extent, 4);
  std::byte* output = work.output;
  for_elements<lanes>(work, extent, [=](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    store_first(output + 4 * at, function(load_first<F32>(input + 4 * at, 4 * count)), 4 * count);
  });
  return Status::ok;
}

// `for_elements` with a second operand of `Element`s: step(position, count, address, per channel), where the
// last says whether the operand's values at that address advance with the elements, or one serves them all.
// Scratch: a pixel of it, and two vectors.
template <int Width, class Element, class Step>
SPRAT_INLINE void for_element_pairs(const Work& work, const Extent& extent, const Broadcast& other,
                                    Step step) {
  constexpr int inner = Broadcast::max_axes - 1;
  const ptrdiff_t stride = extent.channels;
  const ptrdiff_t first = work.channel_begin;
  const ptrdiff_t channels = work.channel_end - first;
  const ptrdiff_t pixels = ptrdiff_t{work.row_end - work.row_begin} * extent.columns;
  const ptrdiff_t first_pixel = (ptrdiff_t{work.image} * extent.rows + work.row_begin) * extent.columns;
  const ptrdiff_t other_stride = other.strides[inner];
  const bool per_channel = other.per_channel != 0;
  const bool contiguous = channels == stride && other_stride == (per_channel ? stride : 0);
  for (ptrdiff_t pixel = 0; pixel < pixels;) {
    ptrdiff_t number = first_pixel + pixel;
    const ptrdiff_t count = least(pixels - pixel, other.sizes[inner] - number % other.sizes[inner]);
    ptrdiff_t other_at = per_channel ? first : 0;
    for (int axis = inner; number != 0; number /= other.sizes[axis--]) {
      other_at += number % other.sizes[axis] * other.strides[axis];
    }
    const auto* values = reinterpret_cast<const Element*>(work.operands[0]) + other_at;
    ptrdiff_t runs = contiguous ? 1 : count;
    ptrdiff_t length = contiguous ? count * channels : channels;
    // One pixel for many, as in squeeze-excite: repeated in scratch, it lets whole vectors run across pixels.
    ptrdiff_t period = PTRDIFF_MAX;
    if (per_channel && other_stride == 0 && channels == stride && stride % Width != 0 && count > 8) {
      period = round_up(Width, stride);
      auto* repeated = reinterpret_cast<Element*>(work.scratch);
      for (ptrdiff_t at = 0; at < period + Width; at += stride) {
        __builtin_memcpy(repeated + at, values, least(stride, period + Width - at) * sizeof(Element));
      }
      values = repeated;
      runs = 1;
      length = count * channels;
    }
    for (ptrdiff_t run = 0; run < runs; ++run, values += other_stride) {
      const ptrdiff_t begin = (pixel + run) * stride + first;
      if (per_channel && period == PTRDIFF_MAX) {
        for_pieces<Width>(begin, length, [&](ptrdiff_t at, ptrdiff_t n) __attribute__((always_inline)) {
          step(at, n, values + (at - begin), true);
        });
      } else if (per_channel) {
        ptrdiff_t phase = 0;
        for_pieces<Width>(begin, length, [&](ptrdiff_t at, ptrdiff_t n) __attribute__((always_inline)) {
          step(at, n, values + phase, true);
          phase += Width;
          if (phase >= period) phase -= period;
        });
      } else {
        for_pieces<Width>(begin, length, [&](ptrdiff_t at, ptrdiff_t n) __attribute__((always_inline)) {
          step(at, n, values, false);
        });
      }
    }
    pixel += count;
  }
}

}  // namespace sprat::kernels::SPRAT_SET

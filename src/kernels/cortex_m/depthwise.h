// What the depthwise kernels share. A pixel's taps are a list of pointers, and those in the padding point to
// a pixel of real zeros, so the inner loops know no borders.
#pragma once

#include "kernels/cortex_m/core.h"

namespace sprat::cortex_m {

// Returns whether every tap lies inside the input.
template <class T>
bool find_taps(const DepthwiseParams& p, const Work& work, int32_t row, int32_t column, const T* padding,
               const T** taps) {
  const Axis columns = p.columns;
  const int32_t channels = p.channels;
  bool inside = true;
  int32_t y = row * p.rows.stride - p.rows.pad;
  for (int32_t i = p.rows.size; i > 0; --i, y += p.rows.dilation) {
    const int32_t width = is_within(y, p.rows.input) ? columns.input : 0;
    const int32_t line = (y - work.input_first_row) * columns.input;
    int32_t x = column * columns.stride - columns.pad;
    for (int32_t j = columns.size; j > 0; --j, x += columns.dilation) {
      inside = inside && is_within(x, width);
      *taps++ = is_within(x, width) ? as<T>(work.input) + (line + x) * channels : padding;
    }
  }
  return inside;
}

// A Block computes `width` channels, which lie `offset` inputs after each tap's pointer. It returns the next
// block's weights.
template <class Block>
[[gnu::noinline]] void depthwise_pixel(const DepthwiseParams& p, const typename Block::Element* const* taps,
                                       int32_t offset, const std::byte* packed,
                                       typename Block::Element* out) {
  const OutputLimits limits = p.limits;
  const int32_t tap_count = p.rows.size * p.columns.size;
  const int32_t last = p.channels - Block::width;
  for (int32_t channel = 0;; channel = lesser(channel + Block::width, last)) {
    packed = Block::run(taps, tap_count, offset + channel, packed, limits, out + channel);
    if (channel == last) return;
  }
}

template <class Block>
Status depthwise(const Work& work) {
  using T = typename Block::Element;
  static_assert(sizeof(T*) <= DepthwiseParams::tap_pointer_bytes);
  const auto& p = *as<DepthwiseParams>(work.params);
  auto* taps = as_mutable<const T*>(work.scratch);
  T* padding =
      as_mutable<T>(work.scratch + p.rows.size * p.columns.size * DepthwiseParams::tap_pointer_bytes);
  fill(padding, p.channels, static_cast<T>(p.pad_code));
  // Windows that start up to here end inside the row.
  const int32_t last_start = p.columns.input - 1 - (p.columns.size - 1) * p.columns.dilation;
  T* out = as_mutable<T>(work.output);
  for (int32_t row = work.row_begin; row < work.row_end; ++row) {
    bool inside = false;
    int32_t offset = 0;
    for (int32_t column = 0; column < p.columns.output; ++column, out += p.channels) {
      if (inside && column * p.columns.stride - p.columns.pad <= last_start) {
        offset += p.columns.stride * p.channels;
      } else {
        inside = find_taps<T>(p, work, row, column, padding, taps);
        offset = 0;
      }
      depthwise_pixel<Block>(p, taps, offset, work.operands[0], out);
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

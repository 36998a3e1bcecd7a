// Resizing reads its operand whole, after the table of blends.
#pragma once

#include "kernels/cortex_m/core.h"

namespace sprat::cortex_m {

template <class T, class Visit>
Status for_each_resized_pixel(const Work& work, const Visit& visit) {
  const auto& p = *as<ResizeParams>(work.params);
  const Blend* rows = as<Blend>(work.operands[0]);
  const Blend* columns = rows + p.output.rows;
  const int32_t channels = p.input.channels;
  const int32_t line = p.input.columns * channels;
  const T* image = as<T>(work.operands[1]) + work.image * p.input.rows * line;
  T* out = as_mutable<T>(work.output);
  for (int32_t y = work.row_begin; y < work.row_end; ++y) {
    for (int32_t x = 0; x < p.output.columns; ++x, out += channels)
      visit(image + rows[y].first * line, image + rows[y].second * line, rows[y].weight, columns[x], channels,
            out);
  }
  return Status::ok;
}

template <class T>
Status resize_nearest(const Work& work) {
  return for_each_resized_pixel<T>(
      work, [](const T* row, const T*, float, const Blend& column, int32_t channels, T* out) {
        copy_bytes(out, row + column.first * channels, channels * static_cast<int32_t>(sizeof(T)));
      });
}

// Codes are blended in double, as the reference does, and halves go up.
template <class T, class Real>
Status resize_bilinear(const Work& work) {
  return for_each_resized_pixel<T>(
      work, [](const T* upper, const T* lower, float down, const Blend& column, int32_t channels, T* out) {
        const auto mix = [](Real a, Real b, float weight) {
          // Rounded on their own, whatever the compiler would like to fuse.
          const volatile Real left = static_cast<Real>(1.0F - weight) * a;
          const volatile Real right = static_cast<Real>(weight) * b;
          return left + right;
        };
        for (int32_t c = 0; c < channels; ++c) {
          const int32_t first = column.first * channels + c;
          const int32_t second = column.second * channels + c;
          const Real value = mix(mix(upper[first], upper[second], column.weight),
                                 mix(lower[first], lower[second], column.weight), down);
          if constexpr (sizeof(T) == 1) {
            const Real raised = value + Real{0.5};
            const auto whole = static_cast<int32_t>(raised);
            out[c] = static_cast<T>(whole > raised ? whole - 1 : whole);
          } else {
            out[c] = value;
          }
        }
      });
}

}  // namespace sprat::cortex_m

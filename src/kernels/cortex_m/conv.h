// What every dense convolution and linear layer shares: the walk over output pixels, and the gathering of
// their windows.
#pragma once

#include "kernels/cortex_m/core.h"

namespace sprat::cortex_m {

// `count` windows, `stride` inputs apart, and where their results go.
template <class Input, class Result>
struct Batch {
  const Input* windows;
  int32_t stride;
  int32_t count;
  int32_t outputs;  // Of one group.
  Result* results;
  std::byte* scratch;
};

// Copies one output pixel's window. `image` is the group's first channel in row `first_row`.
template <class T>
void gather_window(const ConvParams& p, const T* image, int32_t first_row, int32_t row, int32_t column,
                   T* to) {
  const int32_t channels = p.inputs / p.groups;
  const int32_t left = column * p.columns.stride - p.columns.pad;
  const int32_t row_step = p.columns.input * p.inputs;
  // Taps that lie side by side are copied as one.
  const bool joined =
      p.groups == 1 && p.columns.dilation == 1 && left >= 0 && left + p.columns.size <= p.columns.input;
  const int32_t run = joined ? p.columns.size * channels : channels;
  const int32_t end = left + (joined ? 1 : p.columns.size * p.columns.dilation);
  int32_t y = row * p.rows.stride - p.rows.pad;
  for (int32_t rows = p.rows.size; rows > 0; --rows, y += p.rows.dilation) {
    for (int32_t x = left; x < end; x += p.columns.dilation, to += run) {
      if (is_within(y, p.rows.input) && is_within(x, p.columns.input)) {
        copy_bytes(to, image + (y - first_row) * row_step + x * p.inputs,
                   run * static_cast<int32_t>(sizeof(T)));
      } else {
        fill(to, run, static_cast<T>(p.pad_code));
      }
    }
  }
}

// `Multiply` computes a batch with one group's weights, and returns the next group's.
template <class Input, class Result,
          const std::byte* (*Multiply)(const ConvParams&, const Batch<Input, Result>&, const std::byte*)>
Status convolve(const Work& work) {
  const auto& p = *as<ConvParams>(work.params);
  const int32_t width = p.columns.output;
  const int32_t pixels = (work.row_end - work.row_begin) * width;
  auto* gathered = as_mutable<Input>(work.scratch);
  Batch<Input, Result> batch = {gathered, p.padded_depth, 0, p.outputs / p.groups, nullptr, work.scratch};
  if (p.direct == 0) batch.scratch += p.batch * p.padded_depth * static_cast<int32_t>(sizeof(Input));
  for (int32_t first = 0; first < pixels; first += p.batch) {
    batch.count = lesser(p.batch, pixels - first);
    const std::byte* weights = work.operands[0];
    for (int32_t group = 0; group < p.groups; ++group) {
      const Input* image = as<Input>(work.input) + group * (p.inputs / p.groups);
      if (p.direct != 0) {
        batch.windows = image + ((work.row_begin - work.input_first_row) * width + first) * p.inputs;
        batch.stride = p.inputs;
      } else {
        for (int32_t i = 0; i < batch.count; ++i) {
          gather_window(p, image, work.input_first_row, work.row_begin + (first + i) / width,
                        (first + i) % width, gathered + i * p.padded_depth);
        }
      }
      batch.results = as_mutable<Result>(work.output) + first * p.outputs + group * batch.outputs;
      weights = Multiply(p, batch, weights);
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

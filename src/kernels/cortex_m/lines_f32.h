// Float kernels that work along the last axis.
#pragma once

#include "kernels/cortex_m/walk.h"

namespace sprat::cortex_m {

template <bool Log>
Status softmax_f32(const Work& work) {
  const auto& p = *as<LineParams>(work.params);
  const Strip<float, float> strip(work, p.extent);
  const int32_t width = p.extent.channels;
  for (int32_t line = 0; line < strip.count; line += width) {
    const float* x = strip.in + line;
    float* y = strip.out + line;
    float highest = -__builtin_inff();
    for (int32_t i = 0; i < width; ++i) highest = x[i] > highest || __builtin_isnan(x[i]) ? x[i] : highest;
    if (highest == -__builtin_inff() && p.zero_masked_rows != 0) {
      fill(y, width, 0.0F);
      continue;
    }
    float sum = 0;
    for (int32_t i = 0; i < width; ++i) {
      const float share = __builtin_expf(x[i] - highest);
      y[i] = Log ? x[i] - highest : share;
      sum += share;
    }
    if constexpr (Log) sum = __builtin_logf(sum);
    for (int32_t i = 0; i < width; ++i) y[i] = Log ? y[i] - sum : y[i] / sum;
  }
  return Status::ok;
}

inline Status layer_norm_f32(const Work& work) {
  const auto& p = *as<LineParams>(work.params);
  const Strip<float, float> strip(work, p.extent);
  const auto* scale = as<float>(work.operands[0]);
  const auto* shift = as<float>(work.operands[1]);
  const int32_t width = p.extent.channels;
  for (int32_t line = 0; line < strip.count; line += width) {
    const float* x = strip.in + line;
    float mean = 0;
    for (int32_t i = 0; i < width && p.rms == 0; ++i) mean += x[i];
    mean /= static_cast<float>(width);
    float squares = 0;
    for (int32_t i = 0; i < width; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const float factor = 1 / __builtin_sqrtf(squares / static_cast<float>(width) + p.epsilon);
    for (int32_t i = 0; i < width; ++i) strip.out[line + i] = (x[i] - mean) * factor * scale[i] + shift[i];
  }
  return Status::ok;
}

// One image is one product.
inline Status matmul_f32(const Work& work) {
  const auto& p = *as<MatmulParams>(work.params);
  const auto* a = as<float>(work.operands[0]);
  const auto* b = as<float>(work.operands[1]);
  for_each_run(p.a, work.image, 1, [&](int32_t, int32_t matrix, int32_t) { a += matrix * p.rows * p.depth; });
  for_each_run(p.b, work.image, 1,
               [&](int32_t, int32_t matrix, int32_t) { b += matrix * p.columns * p.depth; });
  const int32_t depth_stride = p.transposed_b != 0 ? 1 : p.columns;
  const int32_t column_stride = p.transposed_b != 0 ? p.depth : 1;
  auto* out = as_mutable<float>(work.output);
  for (int32_t row = work.row_begin; row < work.row_end; ++row) {
    for (int32_t column = 0; column < p.columns; ++column) {
      float sum = 0;
      for (int32_t k = 0; k < p.depth; ++k)
        sum += a[row * p.depth + k] * b[column * column_stride + k * depth_stride];
      *out++ = sum;
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

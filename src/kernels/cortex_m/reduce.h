// Reductions. An image is [count, inner], and gives one row of `inner` results.
#pragma once

#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

inline Status mean_i8(const Work& work) {
  const ReduceParams p = *as<ReduceParams>(work.params);
  const auto* in = as<int8_t>(work.input);
  for (int32_t channel = 0; channel < p.inner; ++channel) {
    int32_t sum = 0;
    for (int32_t i = 0; i < p.count; ++i) sum += in[i * p.inner + channel];
    // Rounded on its own, whatever the compiler would like to fuse.
    const volatile float product = static_cast<float>(sum) * p.scale;
    as_mutable<int8_t>(work.output)[channel] =
        static_cast<int8_t>(clamped<int32_t>(nearest(product + p.offset), INT8_MIN, INT8_MAX));
  }
  return Status::ok;
}

inline Status sum_f32(const Work& work) {
  const ReduceParams p = *as<ReduceParams>(work.params);
  const auto* in = as<float>(work.input);
  for (int32_t channel = 0; channel < p.inner; ++channel) {
    float sum = 0;
    for (int32_t i = 0; i < p.count; ++i) sum += in[i * p.inner + channel];
    as_mutable<float>(work.output)[channel] = sum * p.scale;
  }
  return Status::ok;
}

// The first extreme, where NaN beats everything. It gives the value, or as int64 its position.
template <class T, bool Largest, class Result>
Status extreme(const Work& work) {
  const ReduceParams p = *as<ReduceParams>(work.params);
  for (int32_t channel = 0; channel < p.inner; ++channel) {
    const T* in = as<T>(work.input) + channel;
    T best = in[0];
    int32_t place = 0;
    for (int32_t i = 1; i < p.count && !__builtin_isnan(static_cast<float>(best)); ++i) {
      const T x = in[i * p.inner];
      if (Largest ? x <= best : x >= best) continue;
      best = x;
      place = i;
    }
    if constexpr (sizeof(Result) == sizeof(int64_t)) {
      as_mutable<Result>(work.output)[channel] = place;
    } else {
      as_mutable<Result>(work.output)[channel] = best;
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

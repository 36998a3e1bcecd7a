// Max and average pools of codes or floats.
#pragma once

#include "kernels/cortex_m/rounding.h"

namespace sprat::cortex_m {

// Of one window along one axis, the taps from `begin` up to `end`.
struct Taps {
  Taps(const Axis& axis, int32_t output, int32_t begin, int32_t end)
      : first(output * axis.stride - axis.pad) {
    const auto before = [&](int32_t position) {
      return clamped<int32_t>((position - first + axis.dilation - 1) / axis.dilation, 0, axis.size);
    };
    const int32_t skipped = before(begin);
    count = before(end) - skipped;
    first += skipped * axis.dilation;
  }

  int32_t first;
  int32_t count;
};

// The part of a window that lies inside the input.
template <class T>
struct Patch {
  Patch(const PoolParams& p, const Work& work, int32_t row, int32_t column)
      : input(as<T>(work.input)),
        rows(p.rows, row, 0, p.rows.input),
        columns(p.columns, column, 0, p.columns.input),
        corner(((rows.first - work.input_first_row) * p.columns.input + columns.first) * p.channels),
        row_step(p.rows.dilation * p.columns.input * p.channels),
        column_step(p.columns.dilation * p.channels) {}

  template <class Visit>
  SPRAT_INLINE void for_each_tap(int32_t channel, const Visit& visit) const {
    for (int32_t i = 0; i < rows.count; ++i) {
      for (int32_t j = 0; j < columns.count; ++j)
        visit(input + (corner + channel + i * row_step + j * column_step));
    }
  }

  const T* input;
  Taps rows;
  Taps columns;
  int32_t corner;
  int32_t row_step;
  int32_t column_step;
};

inline void store_maxima(const PoolParams& p, const Patch<int8_t> patch, int8_t* out) {
  const auto low = static_cast<int8_t>(p.limits.min_steps + p.limits.zero_point);
  const auto high = static_cast<int8_t>(p.limits.max_steps + p.limits.zero_point);
#if SPRAT_HELIUM
  for (int32_t channel = 0; channel < p.channels; channel += 16) {
    const mve_pred16_t lanes = vctp8q(static_cast<uint32_t>(p.channels - channel));
    int8x16_t best = vdupq_n_s8(low);
    patch.for_each_tap(channel, [&](const int8_t* x) { best = vmaxq_s8(best, vldrbq_z_s8(x, lanes)); });
    vstrbq_p_s8(out + channel, vminq_s8(best, vdupq_n_s8(high)), lanes);
  }
#else
  for (int32_t channel = 0; channel < p.channels; ++channel) {
    int8_t best = low;
    patch.for_each_tap(channel, [&](const int8_t* x) { best = *x > best ? *x : best; });
    out[channel] = lesser(best, high);
  }
#endif
}

inline void store_maxima(const PoolParams& p, const Patch<int16_t> patch, int16_t* out) {
  for (int32_t channel = 0; channel < p.channels; ++channel) {
    int32_t best = p.limits.min_steps + p.limits.zero_point;
    patch.for_each_tap(channel, [&](const int16_t* x) { best = *x > best ? *x : best; });
    out[channel] = static_cast<int16_t>(lesser(best, p.limits.max_steps + p.limits.zero_point));
  }
}

inline void store_maxima(const PoolParams& p, const Patch<float> patch, float* out) {
  for (int32_t channel = 0; channel < p.channels; ++channel) {
    float best = p.limits.min;
    patch.for_each_tap(channel, [&](const float* x) { best = *x > best || __builtin_isnan(*x) ? *x : best; });
    out[channel] = lesser(best, p.limits.max);
  }
}

template <class T>
Status max_pool(const Work& work) {
  const auto& p = *as<PoolParams>(work.params);
  T* out = as_mutable<T>(work.output);
  for (int32_t row = work.row_begin; row < work.row_end; ++row) {
    for (int32_t column = 0; column < p.columns.output; ++column, out += p.channels)
      store_maxima(p, Patch<T>(p, work, row, column), out);
  }
  return Status::ok;
}

inline int32_t average(const PoolParams& p, int32_t sum, int32_t taps, int32_t divisor) {
  // CMSIS-NN rounds the mean code, and the default rule the mean distance from the zero point.
  const int32_t origin = p.half_away != 0 ? p.limits.zero_point : 0;
  const int32_t total = sum - taps * p.limits.zero_point + origin * divisor;
  const int32_t magnitude = total < 0 ? -total : total;
  const int32_t quotient = magnitude / divisor;
  const int32_t tie_goes_up = p.half_away != 0 ? 1 : quotient & 1;
  const int32_t rounded = quotient + (2 * (magnitude % divisor) + tie_goes_up > divisor ? 1 : 0);
  const int32_t steps = (total < 0 ? -rounded : rounded) - origin;
  return clamped(steps, p.limits.min_steps, p.limits.max_steps) + p.limits.zero_point;
}

inline float average(const PoolParams& p, float sum, int32_t, int32_t divisor) {
  return clamped(sum / static_cast<float>(divisor), p.limits.min, p.limits.max);
}

template <class T, class Sum>
Status avg_pool(const Work& work) {
  const auto& p = *as<PoolParams>(work.params);
  T* out = as_mutable<T>(work.output);
  for (int32_t row = work.row_begin; row < work.row_end; ++row) {
    for (int32_t column = 0; column < p.columns.output; ++column) {
      const Patch<T> patch(p, work, row, column);
      const int32_t counted = Taps(p.rows, row, p.first_counted_row, p.end_counted_row).count *
                              Taps(p.columns, column, p.first_counted_column, p.end_counted_column).count;
      const int32_t divisor = p.divisor != 0 ? p.divisor : counted != 0 ? counted : 1;
      for (int32_t channel = 0; channel < p.channels; ++channel) {
        Sum sum = 0;
        patch.for_each_tap(channel, [&](const T* x) { sum += *x; });
        *out++ = static_cast<T>(average(p, sum, patch.rows.count * patch.columns.count, divisor));
      }
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

// Fixed-point routines for layers and activations, with the bits of TFLite Micro's reference kernels.
#pragma once

#include "kernels/cortex_m/fixed_point.h"

namespace sprat::cortex_m {

// A factor as the graph holds it: multiplier * 2^(shift - 31), with a multiplier that is not negative.
SPRAT_INLINE FixedFactor factor_of(int32_t multiplier, int32_t shift) {
  if (shift < -31) return {};
  return {multiplier, clamped<int32_t>(shift, 0, 31), clamped<int32_t>(-shift, 0, 31)};
}

struct RescaleParams {
  Lines lines;
  Storage from;
  Storage to;
  int32_t channels;  // 1, or the lines' width.
  int32_t zero_point;
  int32_t min_code;
  int32_t max_code;
};

// Operands: x, and [3][channels] offsets, multipliers and shifts.
inline Status rescale(const Work& work) {
  const RescaleParams p = *as<RescaleParams>(work.params);
  const auto* terms = as<int32_t>(work.operands[1]);
  for (int32_t i = 0, channel = 0; i < p.lines.count * p.lines.width; ++i) {
    const int32_t sum = wrapping_sum(load_integer(work.operands[0], i, p.from), terms[channel]);
    const int64_t steps =
        scaled(sum, factor_of(terms[p.channels + channel], terms[2 * p.channels + channel]));
    store_integer(work.output, i, p.to,
                  static_cast<int32_t>(clamped<int64_t>(steps + p.zero_point, p.min_code, p.max_code)));
    if (++channel == p.channels) channel = 0;
  }
  return Status::ok;
}

struct SumParams {
  Lines lines;
  Storage from;
  int32_t summed;  // Adjacent lines that make one of the result.
};

inline Status sum_lines(const Work& work) {
  const SumParams p = *as<SumParams>(work.params);
  auto* sums = as_mutable<int32_t>(work.output);
  for (int32_t first = 0; first < p.lines.count; first += p.summed, sums += p.lines.width) {
    fill<int32_t>(sums, p.lines.width, 0);
    for (int32_t line = first; line < first + p.summed; ++line) {
      for (int32_t i = 0; i < p.lines.width; ++i)
        sums[i] = wrapping_sum(sums[i], load_integer(work.operands[0], line * p.lines.width + i, p.from));
    }
  }
  return Status::ok;
}

struct SoftmaxParams {
  Lines lines;
  Storage to;  // int8 or int16, whose lowest code stands for 0.
  int32_t entries;
};

// Operands: int8 codes, and for each distance below a line's largest, its exponential with 31 fraction bits.
// Distances beyond the table count as nothing.
inline Status softmax_q31(const Work& work) {
  const SoftmaxParams p = *as<SoftmaxParams>(work.params);
  const auto* table = as<int32_t>(work.operands[1]);
  const int32_t bits = p.to == Storage::int8 ? 8 : 16;
  for (int32_t first = 0; first < p.lines.count * p.lines.width; first += p.lines.width) {
    const int8_t* x = as<int8_t>(work.operands[0]) + first;
    int32_t largest = INT8_MIN;
    for (int32_t i = 0; i < p.lines.width; ++i) largest = x[i] > largest ? x[i] : largest;
    const auto exponential = [&](int32_t i) {
      return largest - x[i] < p.entries ? table[largest - x[i]] : 0;
    };
    int64_t sum = 0;  // With 19 fraction bits.
    for (int32_t i = 0; i < p.lines.width; ++i) sum += shifted_down(exponential(i), 12);
    const int32_t zeros = __builtin_clzll(static_cast<uint64_t>(sum));
    const auto fraction = static_cast<int32_t>(static_cast<uint64_t>(sum) << zeros >> 32 & INT32_MAX);
    const auto inverse = saturated<int32_t>(int64_t{Series<int32_t>::two_over_one_plus(fraction)} * 2);
    for (int32_t i = 0; i < p.lines.width; ++i) {
      const int32_t steps = shifted_down(Series<int32_t>::times(inverse, exponential(i)), 75 - zeros - bits);
      store_integer(work.output, first + i, p.to,
                    lesser<int32_t>(steps, (1 << bits) - 1) - (1 << (bits - 1)));
    }
  }
  return Status::ok;
}

// Brings a 16-bit code to steps of 1 / (3 * 4096), which the two functions below take.
struct Stretch {
  int32_t multiplier;  // Below 2^16.
  int32_t shift;

  SPRAT_INLINE int32_t operator()(int32_t code) const {
    return static_cast<int32_t>((int64_t{code} * multiplier + (int64_t{1} << shift >> 1)) >> shift);
  }
};

// `table` has 65536 * sigmoid(i / 24) for 256 values of i. Results have 15 fraction bits.
SPRAT_INLINE int32_t interpolate(const uint16_t* table, int32_t x, int32_t bits, int32_t beyond) {
  const int32_t magnitude = x < 0 ? -x : x;
  const int32_t at = magnitude >> bits;
  return at >= 255 ? beyond : (table[at] << bits) + (magnitude - (at << bits)) * (table[at + 1] - table[at]);
}

inline int16_t sigmoid_q15(const uint16_t* table, int32_t x) {
  const int32_t upper = interpolate(table, x, 9, INT16_MAX << 10);
  return static_cast<int16_t>(((x < 0 ? (1 << 25) - 1 - upper : upper) + (1 << 9)) >> 10);
}

inline int16_t tanh_q15(const uint16_t* table, int32_t x) {
  const int32_t upper = interpolate(table, x, 8, UINT16_MAX << 8) - (1 << 23);
  return static_cast<int16_t>(((x < 0 ? -upper - 1 : upper) + (1 << 7)) >> 8);
}

struct SquashParams {
  Lines lines;
  Stretch stretch;
  int32_t is_tanh;
};

// Operands: int16 codes, and the table.
inline Status squash_q15(const Work& work) {
  const SquashParams p = *as<SquashParams>(work.params);
  const auto function = p.is_tanh != 0 ? tanh_q15 : sigmoid_q15;
  for (int32_t i = 0; i < p.lines.count * p.lines.width; ++i) {
    as_mutable<int16_t>(work.output)[i] =
        function(as<uint16_t>(work.operands[1]), p.stretch(as<int16_t>(work.operands[0])[i]));
  }
  return Status::ok;
}

struct WideConvParams {
  Lines lines;
  Axis rows;
  Axis columns;
  int32_t outputs;
  int32_t groups;
  int32_t sums_64_bits;
  int32_t min_code;
  int32_t max_code;
};

// Operands: int16 codes without a zero point, int8 weights, int64 biases, and [outputs][2] factors.
inline Status conv_q15(const Work& work) {
  const auto& p = *as<WideConvParams>(work.params);
  const int32_t depth = p.lines.width / p.groups;
  const int32_t pixels = p.rows.output * p.columns.output;
  const int32_t images = p.lines.count / (p.rows.input * p.columns.input);
  auto* out = as_mutable<int16_t>(work.output);
  for (int32_t pixel = 0; pixel < images * pixels; ++pixel) {
    const int32_t top = pixel % pixels / p.columns.output * p.rows.stride - p.rows.pad;
    const int32_t left = pixel % p.columns.output * p.columns.stride - p.columns.pad;
    const auto* weights = as<int8_t>(work.operands[1]);
    for (int32_t output = 0; output < p.outputs; ++output) {
      const int16_t* channels = as<int16_t>(work.operands[0]) + output / (p.outputs / p.groups) * depth;
      int64_t sum;
      __builtin_memcpy(&sum, work.operands[2] + sizeof sum * output, sizeof sum);
      for (int32_t i = 0; i < p.rows.size; ++i) {
        const int32_t y = top + i * p.rows.dilation;
        for (int32_t j = 0; j < p.columns.size; ++j, weights += depth) {
          const int32_t x = left + j * p.columns.dilation;
          if (!is_within(y, p.rows.input) || !is_within(x, p.columns.input)) continue;
          const int32_t line = (pixel / pixels * p.rows.input + y) * p.columns.input + x;
          sum = dot(sum, channels + line * p.lines.width, weights, depth);
        }
      }
      const int32_t* pair = as<int32_t>(work.operands[3]) + 2 * output;
      const FixedFactor factor = factor_of(pair[0], pair[1]);
      const int32_t code =
          p.sums_64_bits != 0 ? scaled(sum, factor) : scaled(static_cast<int32_t>(sum), factor);
      *out++ = static_cast<int16_t>(clamped(code, p.min_code, p.max_code));
    }
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

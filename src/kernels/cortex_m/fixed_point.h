// What the fixed-point routines share. A routine reads its operands whole and computes its result in one
// call. The same source is its reference on a host (ops/routines.h) and its kernel in firmware.
#pragma once

#include "kernels/cortex_m/rounding.h"

#if SPRAT_DSP
#include <arm_acle.h>
#endif

namespace sprat::cortex_m {

// Starts every routine's parameters: the first operand, as runs of its last axis.
struct Lines {
  int32_t count;
  int32_t width;
};

template <class T>
SPRAT_INLINE T saturated(int64_t x) {
  constexpr int64_t limit = int64_t{1} << (8 * sizeof(T) - 1);
  return static_cast<T>(clamped(x, -limit, limit - 1));
}

SPRAT_INLINE int32_t wrapping_sum(int32_t a, int32_t b) {
  return static_cast<int32_t>(static_cast<uint32_t>(a) + static_cast<uint32_t>(b));
}

// x / 2^bits, with halves rounded away from zero.
SPRAT_INLINE int32_t shifted_down(int32_t x, int32_t bits) {
  const int64_t magnitude = ((x < 0 ? -int64_t{x} : x) + (int64_t{1} << bits >> 1)) >> bits;
  return static_cast<int32_t>(x < 0 ? -magnitude : magnitude);
}

// TFLite scales a 64-bit sum by the multiplier's upper 16 bits, and rounds once.
SPRAT_INLINE int32_t scaled(int64_t sum, const FixedFactor& factor) {
  const auto multiplier = lesser<int64_t>((int64_t{factor.multiplier} + (1 << 15)) >> 16, INT16_MAX);
  const int32_t bits = clamped<int32_t>(15 + factor.right - factor.left, 1, 62);
  constexpr int64_t largest = int64_t{1} << 47;
  return saturated<int32_t>((clamped(sum, -largest, largest) * multiplier + (int64_t{1} << bits >> 1)) >>
                            bits);
}

// Curves by series, as gemmlowp computes them in int16 or int32. Results have `bits` fraction bits.
template <class T>
struct Series {
  static constexpr int32_t bits = 8 * sizeof(T) - 1;
  static constexpr T one = (uint32_t{1} << bits) - 1;

  static constexpr T constant(int32_t in_q31) {
    return static_cast<T>((int64_t{in_q31} + (1 << (31 - bits) >> 1)) >> (31 - bits));
  }
  static T times(int32_t a, int32_t b) { return saturated<T>((int64_t{a} * b + (1 << (bits - 1))) >> bits); }

  // For x in [0, 1), with two fraction bits fewer: three of Newton's steps from 48/17 - 32/17 d.
  static int32_t two_over_one_plus(int32_t x) {
    const auto half = static_cast<int32_t>((int64_t{x} + one + 1) / 2);
    int32_t estimate = constant(1515870810) + times(half, constant(-1010580540));
    for (int step = 0; step < 3; ++step)
      estimate += saturated<T>(int64_t{times(estimate, (1 << (bits - 2)) - times(half, estimate))} * 4);
    return estimate;
  }

  // For x <= 0 with `fraction_bits`: a Taylor polynomial around -1/8 for the part below a quarter, times a
  // constant for each bit of the rest.
  static T exp(int32_t x, int32_t fraction_bits) {
    if (x == 0) return one;
    if (x >> fraction_bits < -32) return 0;
    const int32_t quarter = 1 << (fraction_bits - 2);
    const int32_t part = (x & (quarter - 1)) - quarter;
    const int32_t t = part * (1 << (bits - fraction_bits)) + (1 << (bits - 3));
    const int32_t square = times(t, t);
    const int32_t higher = shifted_down(times(square, square), 2) + times(square, t);
    const int32_t series = t + shifted_down(times(higher, constant(715827883)) + square, 1);
    constexpr T centre = constant(1895147668);
    T result = saturated<T>(int64_t{centre} + times(centre, series));
    // exp(-1/4), exp(-1/2) and so on.
    static constexpr int32_t powers[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
    int64_t quarters = (int64_t{part} - x) >> (fraction_bits - 2);
    for (const int32_t power : powers) {
      if ((quarters & 1) != 0) result = times(result, constant(power));
      quarters >>= 1;
    }
    return result;
  }

  static T sigmoid(int32_t x, int32_t fraction_bits) {
    if (x == 0) return 1 << (bits - 1);
    const T upper = saturated<T>(int64_t{two_over_one_plus(exp(x < 0 ? x : -x, fraction_bits))} * 2);
    return static_cast<T>(x < 0 ? one - upper : upper);
  }

  static T tanh(int32_t x, int32_t fraction_bits) {
    if (x == 0) return 0;
    const int64_t twice = two_over_one_plus(exp(x < 0 ? x : -x, fraction_bits - 1));
    const T upper = saturated<T>((twice - (1 << (bits - 2))) * 4);
    return static_cast<T>(x < 0 ? -upper : upper);
  }
};

// `start` plus the products. It wraps in 32 bits.
inline int32_t dot(int32_t start, const int8_t* x, const int8_t* weights, int32_t count) {
  int32_t sum = 0;
#if SPRAT_HELIUM
  for (; count > 0; count -= 16, x += 16, weights += 16) {
    const mve_pred16_t lanes = vctp8q(static_cast<uint32_t>(count));
    sum = vmladavaq_s8(sum, vldrbq_z_s8(x, lanes), vldrbq_z_s8(weights, lanes));
  }
#elif SPRAT_DSP
  for (; count >= 4; count -= 4, x += 4, weights += 4) {
    int32_t a;
    int32_t b;
    __builtin_memcpy(&a, x, 4);
    __builtin_memcpy(&b, weights, 4);
    sum = __smlad(__sxtb16(a >> 8), __sxtb16(b >> 8), __smlad(__sxtb16(a), __sxtb16(b), sum));
  }
#else
  // Blocks of a fixed size let a host's compiler use vectors.
  for (; count >= 16; count -= 16, x += 16, weights += 16) {
    int32_t block = 0;
    for (int i = 0; i < 16; ++i) block += x[i] * weights[i];
    sum = wrapping_sum(sum, block);
  }
#endif
  for (int32_t i = 0; i < count; ++i) sum = multiply_add(sum, x[i], weights[i]);
  return wrapping_sum(start, sum);
}

template <class Weight>
int64_t dot(int64_t start, const int16_t* x, const Weight* weights, int32_t count) {
  int64_t sum = 0;
#if SPRAT_HELIUM
  for (; count > 0; count -= 8, x += 8, weights += 8) {
    const mve_pred16_t lanes = vctp16q(static_cast<uint32_t>(count));
    if constexpr (sizeof(Weight) == 1) {
      sum = vmlaldavaq_s16(sum, vldrhq_z_s16(x, lanes), vldrbq_z_s16(weights, lanes));
    } else {
      sum = vmlaldavaq_s16(sum, vldrhq_z_s16(x, lanes), vldrhq_z_s16(weights, lanes));
    }
  }
#endif
  for (int32_t i = 0; i < count; ++i) sum += x[i] * weights[i];
  return static_cast<int64_t>(static_cast<uint64_t>(start) + static_cast<uint64_t>(sum));
}

// The element types of kernels that are too cold to be worth a copy for each.
enum class Storage : int32_t { int8, uint8, int16, uint16, int32, float32 };

// A float32 must hold a whole number.
SPRAT_INLINE int32_t load_integer(const void* from, int32_t index, Storage storage) {
  if (storage == Storage::int8) return as<int8_t>(from)[index];
  if (storage == Storage::uint8) return as<uint8_t>(from)[index];
  if (storage == Storage::int16) return as<int16_t>(from)[index];
  if (storage == Storage::uint16) return as<uint16_t>(from)[index];
  if (storage == Storage::int32) return as<int32_t>(from)[index];
  return static_cast<int32_t>(as<float>(from)[index]);
}

SPRAT_INLINE void store_integer(void* to, int32_t index, Storage storage, int32_t value) {
  if (storage <= Storage::uint8) {
    as_mutable<uint8_t>(to)[index] = static_cast<uint8_t>(value);
  } else if (storage <= Storage::uint16) {
    as_mutable<uint16_t>(to)[index] = static_cast<uint16_t>(value);
  } else if (storage == Storage::int32) {
    as_mutable<int32_t>(to)[index] = value;
  } else {
    as_mutable<float>(to)[index] = static_cast<float>(value);
  }
}

}  // namespace sprat::cortex_m

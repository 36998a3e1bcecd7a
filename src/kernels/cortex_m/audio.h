// Fixed-point routines that turn a frame of 16-bit samples into log-mel features, with the bits of TFLite
// Micro's signal library.
#pragma once

#include "kernels/cortex_m/fixed_point.h"

namespace sprat::cortex_m {

// Each routine says what it takes the two numbers for.
struct AudioParams {
  Lines lines;
  int32_t first;
  int32_t second;
};

// The number of bits up to the highest that is set, which must exist.
SPRAT_INLINE int32_t bits_in(uint32_t x) { return 32 - __builtin_clz(x); }

// Operands: samples, and a weight for each place in a line. Products are shifted right by `first`.
inline Status window_q15(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  const auto* x = as<int16_t>(work.operands[0]);
  auto* out = as_mutable<int16_t>(work.output);
  for (int32_t line = 0; line < p.lines.count; ++line) {
    for (int32_t i = 0; i < p.lines.width; ++i)
      *out++ = saturated<int16_t>(*x++ * as<int16_t>(work.operands[1])[i] >> p.first);
  }
  return Status::ok;
}

// One int32: how far all the samples can be shifted left.
inline Status headroom_q15(const Work& work) {
  const Lines lines = *as<Lines>(work.params);
  int16_t peak = 0;
  for (int32_t i = 0; i < lines.count * lines.width; ++i) {
    // The magnitude of -32768 wraps, as it does in TFLite Micro.
    const int16_t x = as<int16_t>(work.operands[0])[i];
    if (x > peak || -x > peak) peak = x > peak ? x : static_cast<int16_t>(-x);
  }
  *as_mutable<int32_t>(work.output) = peak > 0 ? 15 - bits_in(static_cast<uint32_t>(peak)) : 0;
  return Status::ok;
}

// With 15 fraction bits. Sums wrap.
struct Complex {
  int16_t real;
  int16_t imaginary;

  SPRAT_INLINE static Complex of(int32_t real, int32_t imaginary) {
    return {static_cast<int16_t>(real), static_cast<int16_t>(imaginary)};
  }
  SPRAT_INLINE Complex operator+(Complex b) const { return of(real + b.real, imaginary + b.imaginary); }
  SPRAT_INLINE Complex operator-(Complex b) const { return of(real - b.real, imaginary - b.imaginary); }
  // `b` is no longer than 1.
  SPRAT_INLINE Complex operator*(Complex b) const {
    return of((real * b.real - imaginary * b.imaginary + (1 << 14)) >> 15,
              (real * b.imaginary + imaginary * b.real + (1 << 14)) >> 15);
  }
  SPRAT_INLINE Complex over(int32_t divisor) const { return *this * of(INT16_MAX / divisor, 0); }
};

// Decimation in time, in place: a stage of radix 2 if `size` is no power of 4, and then stages of radix 4.
// Each stage divides by its radix, so that nothing overflows.
inline void butterflies(Complex* x, int32_t size, const Complex* twiddles) {
  int32_t span = 1 + __builtin_ctz(static_cast<uint32_t>(size)) % 2;
  for (int32_t i = 0; span == 2 && i < size; i += 2) {
    const Complex even = x[i].over(2);
    const Complex odd = x[i + 1].over(2) * twiddles[0];
    x[i] = even + odd;
    x[i + 1] = even - odd;
  }
  for (; span < size; span *= 4) {
    const int32_t step = size / (4 * span);
    for (int32_t k = 0; k < span; ++k) {
      for (int32_t i = k; i < size; i += 4 * span) {
        const Complex a = x[i].over(4);
        const Complex b = x[i + span].over(4) * twiddles[k * step];
        const Complex c = x[i + 2 * span].over(4) * twiddles[2 * k * step];
        const Complex d = x[i + 3 * span].over(4) * twiddles[3 * k * step];
        const Complex turned = Complex::of(b.imaginary - d.imaginary, d.real - b.real);
        x[i] = a + c + (b + d);
        x[i + span] = a - c + turned;
        x[i + 2 * span] = a + c - (b + d);
        x[i + 3 * span] = a - c - turned;
      }
    }
  }
}

// The transform of each line, padded to 2 * `first` samples and divided by that. Pairs of samples are
// transformed as `first` complex numbers, and the bins are then pulled apart.
// Operands: samples; `first` twiddles, and `first` / 2 more for the bins; and the pair that each place starts
// from, as uint16.
inline Status rfft_q15(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  const int32_t size = p.first;
  const auto* twiddles = as<Complex>(work.operands[1]);
  for (int32_t line = 0; line < p.lines.count; ++line) {
    const int16_t* samples = as<int16_t>(work.operands[0]) + line * p.lines.width;
    Complex* x = as_mutable<Complex>(work.output) + line * (size + 1);
    for (int32_t i = 0; i < size; ++i) {
      const int32_t at = 2 * as<uint16_t>(work.operands[2])[i];
      x[i] = Complex::of(at < p.lines.width ? samples[at] : 0, at + 1 < p.lines.width ? samples[at + 1] : 0);
    }
    butterflies(x, size, twiddles);
    const Complex mean = x[0].over(2);
    x[0] = Complex::of(mean.real + mean.imaginary, 0);
    x[size] = Complex::of(mean.real - mean.imaginary, 0);
    for (int32_t k = 1; k <= size / 2; ++k) {
      const Complex low = x[k].over(2);
      const Complex high = Complex::of(x[size - k].real, -x[size - k].imaginary).over(2);
      const Complex even = low + high;
      const Complex odd = (low - high) * twiddles[size + k - 1];
      x[k] = Complex::of((even.real + odd.real) >> 1, (even.imaginary + odd.imaginary) >> 1);
      x[size - k] = Complex::of((even.real - odd.real) >> 1, (odd.imaginary - even.imaginary) >> 1);
    }
  }
  return Status::ok;
}

// The squared magnitudes of the bins from `first` up to `second`, and zeros around them.
inline Status energy_q15(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  for (int32_t i = 0; i < p.lines.width / 2; ++i) {
    const Complex bin = i >= p.first && i < p.second ? as<Complex>(work.operands[0])[i] : Complex{};
    as_mutable<uint32_t>(work.output)[i] =
        static_cast<uint32_t>(bin.real * bin.real) + static_cast<uint32_t>(bin.imaginary * bin.imaginary);
  }
  return Status::ok;
}

// `first` overlapping triangles. Each band of bins is the falling side of one and the rising side of the
// next. Operands: uint32 energies; int16 weights for the falling sides, and for the rising ones; and for each
// band, as int16, its first bin, its first weight and its width.
inline Status filter_bank(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  uint64_t rising = 0;
  for (int32_t band = 0; band <= p.first; ++band) {
    const uint32_t* energies = as<uint32_t>(work.operands[0]) + as<int16_t>(work.operands[3])[band];
    const int32_t first_weight = as<int16_t>(work.operands[4])[band];
    uint64_t sum = rising;
    rising = 0;
    for (int32_t i = 0; i < as<int16_t>(work.operands[5])[band]; ++i) {
      sum += static_cast<uint64_t>(int64_t{as<int16_t>(work.operands[1])[first_weight + i]} * energies[i]);
      rising += static_cast<uint64_t>(int64_t{as<int16_t>(work.operands[2])[first_weight + i]} * energies[i]);
    }
    if (band > 0) __builtin_memcpy(work.output + sizeof sum * (band - 1), &sum, sizeof sum);
  }
  return Status::ok;
}

// The nearest roots of uint64s, shifted right by the second operand. A root has at most half the bits of
// the smallest type that holds its square.
inline Status square_roots(const Work& work) {
  const Lines lines = *as<Lines>(work.params);
  for (int32_t i = 0; i < lines.count * lines.width; ++i) {
    uint64_t rest;
    __builtin_memcpy(&rest, work.operands[0] + sizeof rest * i, sizeof rest);
    const uint64_t largest = rest >> 32 == 0 ? UINT16_MAX : UINT32_MAX;
    uint64_t root = 0;
    for (uint64_t bit = uint64_t{1} << ((63 - __builtin_clzll(rest | 1)) & ~1); bit != 0; bit >>= 2) {
      const bool fits = rest >= root + bit;
      rest -= fits ? root + bit : 0;
      root = (root >> 1) + (fits ? bit : 0);
    }
    root = lesser(root + (rest > root ? 1 : 0), largest);
    as_mutable<uint32_t>(work.output)[i] =
        static_cast<uint32_t>(root) >> (*as<int32_t>(work.operands[1]) & 31);
  }
  return Status::ok;
}

struct NoiseParams {
  Lines lines;
  uint32_t signal_shares[2];  // In the next estimate, for even and for odd channels.
  uint32_t noise_shares[2];
  uint32_t least_share;  // Of the signal that is left.
  int32_t share_bits;
  int32_t noise_bits;  // The estimate's fraction bits.
  int32_t clamps;      // Whether the estimate is held to the signal.
};

// Operands: a line of uint32s, and the noise estimated so far. The result is the line less its noise, and
// then the new estimate.
inline Status subtract_noise(const Work& work) {
  const NoiseParams p = *as<NoiseParams>(work.params);
  auto* out = as_mutable<uint32_t>(work.output);
  for (int32_t i = 0; i < p.lines.width; ++i) {
    const uint32_t x = as<uint32_t>(work.operands[0])[i];
    const uint32_t signal = x << p.noise_bits;
    const uint64_t before = as<uint32_t>(work.operands[1])[i];
    const auto noise = static_cast<uint32_t>(
        (uint64_t{signal} * p.signal_shares[i % 2] + before * p.noise_shares[i % 2]) >> p.share_bits);
    const uint32_t left = (signal - lesser(noise, signal)) >> p.noise_bits;
    const auto least = static_cast<uint32_t>(uint64_t{x} * p.least_share >> p.share_bits);
    out[i] = left > least ? left : least;
    out[p.lines.width + i] = p.clamps != 0 ? lesser(noise, signal) : noise;
  }
  return Status::ok;
}

// Entries in the table of gains: three for the noises 0, 1 and 2, and a parabola for each octave.
inline constexpr int32_t gain_entries = 125;

// Per-channel energy normalization: a gain that depends on the noise, a right shift by `first`, and a soft
// threshold. Operands: uint32 signals and noises, and the int16 table.
inline Status normalize_gain(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  const auto* table = as<int16_t>(work.operands[2]);
  for (int32_t i = 0; i < p.lines.count * p.lines.width; ++i) {
    const uint32_t noise = as<uint32_t>(work.operands[1])[i];
    int16_t gain = table[lesser<uint32_t>(noise, 2)];
    if (noise > 2) {
      const int16_t* terms = table + (4 * bits_in(noise) - 6);
      const auto along = static_cast<int32_t>(noise << (32 - bits_in(noise)) >> 21 & 1023);
      const int32_t rise = multiply_add(1 << 14, (terms[2] * along >> 5) + terms[1] * 32, along);
      gain = static_cast<int16_t>(terms[0] + (rise >> 15));
    }
    const auto ratio = static_cast<uint32_t>(
        uint64_t{as<uint32_t>(work.operands[0])[i]} * static_cast<uint32_t>(gain) >> p.first);
    as_mutable<uint32_t>(work.output)[i] = ratio < 8192 ? ratio * ratio >> 20 : (ratio >> 6) - 64;
  }
  return Status::ok;
}

// `second` times the natural logarithm of uint32s that are first shifted left by `first`. The second operand
// has 65536 * (log2(1 + f) - f) as uint16, for f = 0, 1/128, ..., 1.
inline Status logarithms(const Work& work) {
  const AudioParams p = *as<AudioParams>(work.params);
  for (int32_t i = 0; i < p.lines.count * p.lines.width; ++i) {
    const uint32_t shifted = as<uint32_t>(work.operands[0])[i] << p.first;
    const uint32_t x = shifted == 0 ? 1 : shifted;
    const uint32_t fraction = x << (32 - bits_in(x)) >> 15 & UINT16_MAX;
    const uint16_t* bulge = as<uint16_t>(work.operands[1]) + (fraction >> 9);
    const int32_t between = (bulge[1] - bulge[0]) * static_cast<int32_t>(fraction & 511) >> 16;
    const uint32_t binary = static_cast<uint32_t>(((bits_in(x) - 1) << 16) + bulge[0] + between) + fraction;
    constexpr uint64_t log_of_2 = 45426;
    const auto natural = static_cast<uint32_t>((binary * log_of_2 + (1 << 15)) >> 16);
    const uint32_t result = (natural * static_cast<uint32_t>(p.second) + (1 << 15)) >> 16;
    as_mutable<int16_t>(work.output)[i] = static_cast<int16_t>(lesser<uint32_t>(result, INT16_MAX));
  }
  return Status::ok;
}

}  // namespace sprat::cortex_m

// Powers of vectors. They are computed in doubles, so a result that a float can hold is exact.
#pragma once

#include "kernels/simd/across.h"
#include "kernels/simd/math.h"

namespace sprat::kernels::SPRAT_SET {

// For a normal x above zero, and a finite y.
SPRAT_INLINE F32 pow_of_positive(F32 x, F32 y) {
  using F64 = Vec<double, 2 * vector_bytes>;
  using U64 = Vec<uint64_t, 2 * vector_bytes>;
  constexpr double ln_2 = 0.6931471805599453;
  constexpr int32_t root_of_half = 0x3f3504f3;
  const I32 exponent = (bits_as<I32>(x) - root_of_half) >> 23;
  const F64 fraction =
      __builtin_convertvector(bits_as<F32>(bits_as<U32>(x) - (bits_as<U32>(exponent) << 23)), F64);
  // log(f) = 2 atanh(s).
  const F64 s = (fraction - 1) / (fraction + 1);
  F64 series = {};
  SPRAT_UNROLL
  for (int k = 13; k > 0; k -= 2) series = series * (s * s) + 2 / (k * ln_2);
  const F64 power = (series * s + __builtin_convertvector(exponent, F64)) * __builtin_convertvector(y, F64);

  constexpr double magic = 0x1.8p52 + 1023;
  const F64 shifted = power + magic;
  const F64 rest = (power - (shifted - magic)) * ln_2;
  F64 sum = {};
  double factorial = 362880;
  SPRAT_UNROLL
  for (int k = 9; k >= 0; factorial /= k > 0 ? k : 1, --k) sum = sum * rest + 1 / factorial;
  const F32 result =
      __builtin_convertvector(sum * __builtin_bit_cast(F64, __builtin_bit_cast(U64, shifted) << 52), F32);
  const F32 size = __builtin_convertvector(power, F32);
  return size > 200 ? splat<F32>(infinity) : size < -200 ? F32{} : result;
}

[[gnu::noinline]] inline F32 pow(F32 x, F32 y) {
  const F32 size = abs(x);
  if (any_lane(~((size < infinity) & (abs(y) < 0x1p23F)) | ((size < 0x1p-126F) & (size != 0)))) {
    for (int lane = 0; lane < lanes; ++lane) x[lane] = __builtin_powf(x[lane], y[lane]);
    return x;
  }
  const F32 of_zero = y > 0 ? F32{} : y < 0 ? splat<F32>(infinity) : splat<F32>(1.0F);
  const F32 magnitude = size == 0 ? of_zero : pow_of_positive(size, y);
  const I32 rounded = round_to_int(y);
  const I32 whole = to_float(rounded) == y;
  const U32 sign = bits_as<U32>(x) & (bits_as<U32>(rounded & whole) << 31);
  return ((x < 0) & ~whole) ? splat<F32>(__builtin_nanf("")) : bits_as<F32>(bits_as<U32>(magnitude) | sign);
}

}  // namespace sprat::kernels::SPRAT_SET

// Reading floats that are stored in 16 bits.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// One for each lane.
using HalfBits = Vec<uint16_t, vector_bytes / 2>;

SPRAT_INLINE U32 zero_extended(HalfBits bits) {
#ifdef __AVX2__
  U32 words;  // GCC would convert each half of the vector by itself.
  asm("vpmovzxwd %1, %0" : "=v"(words) : "vm"(bits));
  return words;
#else
  return __builtin_convertvector(bits, U32);
#endif
}

SPRAT_INLINE F32 from_bfloat16(HalfBits bits) { return bits_as<F32>(zero_extended(bits) << 16); }

SPRAT_INLINE F32 from_float16(HalfBits bits) {
#if defined(SPRAT_NEON)
  return bits_as<F32>(vcvt_f32_f16(bits_as<float16x4_t>(bits)));
#elif defined(__AVX2__)
  F32 floats;
  asm("vcvtph2ps %1, %0" : "=v"(floats) : "vm"(bits));
  return floats;
#else
  const U32 words = zero_extended(bits);
  const U32 size = words & 0x7fff;
  const U32 rebiased = (size << 13) + (112U << 23);
  const U32 normal = size >= 0x7c00 ? rebiased + (112U << 23) : rebiased;
  return bits_as<F32>((size < 0x400 ? bits_as<U32>(to_float(size) * 0x1p-24F) : normal) | (words ^ size)
                                                                                              << 16);
#endif
}

}  // namespace sprat::kernels::SPRAT_SET

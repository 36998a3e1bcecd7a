// The vector operations that arm64 and Armv7 share, in arm64's intrinsics. simd/portable.h has their
// contracts.
#pragma once

#include <arm_neon.h>

#include "kernels/simd/common.h"

namespace sprat::kernels::SPRAT_SET {

SPRAT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
SPRAT_INLINE F32 at_least(F32 low, F32 x) { return vmaxq_f32(low, x); }
SPRAT_INLINE F32 at_most(F32 high, F32 x) { return vminq_f32(high, x); }
SPRAT_INLINE I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }

template <class To, class From>
SPRAT_INLINE To widen(From narrow) {
  if constexpr (sizeof(From) == 4) {
    return bits_as<To>(
        vmovl_u16(vget_low_u16(vmovl_u8(bits_as<uint8x8_t>(vdup_n_u32(bits_as<uint32_t>(narrow)))))));
  } else if constexpr (__is_same(From, Vec<int8_t, 8>)) {
    return bits_as<To>(vmovl_s8(narrow));
  } else {
    return bits_as<To>(vmovl_u8(narrow));
  }
}

template <bool High>
SPRAT_INLINE I32 multiply_wide(I16 a, I16 b) {
  return High ? vmull_high_s16(a, b) : vmull_s16(vget_low_s16(a), vget_low_s16(b));
}

SPRAT_INLINE I32 dot_pairs(I32 sum, I32 a, I32 b) {
  const auto x = bits_as<I16>(a);
  const auto y = bits_as<I16>(b);
  return vaddq_s32(sum, vpaddq_s32(multiply_wide<false>(x, y), multiply_wide<true>(x, y)));
}

// Adds to each lane the products of its four centred codes in a and signed bytes in b, modulo 2^32.
template <class V>
SPRAT_INLINE V dot_quads(V sum, V a, V b) {
  if constexpr (geometry.widening_dot) {
    const auto x = bits_as<int8x16_t>(a);
    const auto y = bits_as<int8x16_t>(b);
    return vaddq_s32(sum, vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                                     vpaddlq_s16(vmull_high_s8(x, y))));
  } else if constexpr (geometry.code_offset == 0) {
    asm("usdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  } else {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  }
  return sum;
}

// The same where each lane has two of its bytes in each half of the vectors, which suits a widening multiply.
SPRAT_INLINE I32 dot_halves(I32 sum, I32 a, I32 b) {
  const auto x = bits_as<int8x16_t>(a);
  const auto y = bits_as<int8x16_t>(b);
  return vpadalq_s16(vpadalq_s16(sum, vmull_s8(vget_low_s8(x), vget_low_s8(y))), vmull_high_s8(x, y));
}

template <int Bits, bool High>
SPRAT_INLINE U8 interleave(U8 a, U8 b) {
  if constexpr (Bits == 8) {
    return High ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
  } else if constexpr (Bits == 16) {
    const auto x = bits_as<uint16x8_t>(a);
    const auto y = bits_as<uint16x8_t>(b);
    return bits_as<U8>(High ? vzip2q_u16(x, y) : vzip1q_u16(x, y));
  } else {
    const auto x = bits_as<uint64x2_t>(a);
    const auto y = bits_as<uint64x2_t>(b);
    return bits_as<U8>(High ? vzip2q_u64(x, y) : vzip1q_u64(x, y));
  }
}

template <bool High>
SPRAT_INLINE I16 subtract_wide(U8 a, U8 b) {
  return bits_as<I16>(High ? vsubl_high_u8(a, b) : vsubl_u8(vget_low_u8(a), vget_low_u8(b)));
}

inline constexpr bool narrows_by_halves = true;
SPRAT_INLINE I16 narrow_wrapping(I32 a, I32 b) { return vuzp1q_s16(bits_as<I16>(a), bits_as<I16>(b)); }
SPRAT_INLINE I16 narrow_signed(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
SPRAT_INLINE U8 narrow_unsigned(I16 a, I16 b) { return vqmovun_high_s16(vqmovun_s16(a), b); }
SPRAT_INLINE I16 add_saturating(I16 a, I16 b) { return vqaddq_s16(a, b); }

}  // namespace sprat::kernels::SPRAT_SET

// The vector operations for 32-bit Arm: those of neon.h, over the intrinsics of arm64 that Armv7 lacks.
//
// NEON's floats here take subnormal numbers for zero. It has no division, so the compiler divides each lane
// in the scalar unit, exactly.
#pragma once

#include <arm_neon.h>

#include "kernels/simd/common.h"

namespace sprat::kernels::SPRAT_SET {

// The sum's last bit is worth 1. Beyond 2^22, a saturating difference keeps the sign and "huge".
SPRAT_INLINE int32x4_t vcvtnq_s32_f32(float32x4_t x) {
  const float32x4_t magic = vdupq_n_f32(0x1.8p23F);
  return vqsubq_s32(vreinterpretq_s32_f32(vaddq_f32(x, magic)), vreinterpretq_s32_f32(magic));
}

// A vector is two registers, so its high half costs nothing.
SPRAT_INLINE int32x4_t vmull_high_s16(int16x8_t a, int16x8_t b) {
  return vmull_s16(vget_high_s16(a), vget_high_s16(b));
}
SPRAT_INLINE int16x8_t vmull_high_s8(int8x16_t a, int8x16_t b) {
  return vmull_s8(vget_high_s8(a), vget_high_s8(b));
}
SPRAT_INLINE uint16x8_t vsubl_high_u8(uint8x16_t a, uint8x16_t b) {
  return vsubl_u8(vget_high_u8(a), vget_high_u8(b));
}
SPRAT_INLINE int16x8_t vqmovn_high_s32(int16x4_t low, int32x4_t x) {
  return vcombine_s16(low, vqmovn_s32(x));
}
SPRAT_INLINE uint8x16_t vqmovun_high_s16(uint8x8_t low, int16x8_t x) {
  return vcombine_u8(low, vqmovun_s16(x));
}
SPRAT_INLINE int32x4_t vpaddq_s32(int32x4_t a, int32x4_t b) {
  return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                      vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

// One instruction gives both results.
SPRAT_INLINE uint8x16_t vzip1q_u8(uint8x16_t a, uint8x16_t b) { return vzipq_u8(a, b).val[0]; }
SPRAT_INLINE uint8x16_t vzip2q_u8(uint8x16_t a, uint8x16_t b) { return vzipq_u8(a, b).val[1]; }
SPRAT_INLINE uint16x8_t vzip1q_u16(uint16x8_t a, uint16x8_t b) { return vzipq_u16(a, b).val[0]; }
SPRAT_INLINE uint16x8_t vzip2q_u16(uint16x8_t a, uint16x8_t b) { return vzipq_u16(a, b).val[1]; }
SPRAT_INLINE int16x8_t vuzp1q_s16(int16x8_t a, int16x8_t b) { return vuzpq_s16(a, b).val[0]; }
SPRAT_INLINE uint64x2_t vzip1q_u64(uint64x2_t a, uint64x2_t b) {
  return vcombine_u64(vget_low_u64(a), vget_low_u64(b));
}
SPRAT_INLINE uint64x2_t vzip2q_u64(uint64x2_t a, uint64x2_t b) {
  return vcombine_u64(vget_high_u64(a), vget_high_u64(b));
}

// x * factor in the scalar unit, for factors so extreme that a subnormal number matters.
SPRAT_INLINE F32 multiply_subnormals(F32 x, float factor) {
  for (int i = 0; i < lanes; ++i) {
    float lane = x[i];
    asm("vmul.f32 %0, %0, %1" : "+t"(lane) : "t"(factor));
    x[i] = lane;
  }
  return x;
}

// A table lookup takes 32 entries for half a vector, and leaves the bytes whose index is beyond them.
class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) : table_(table) {}
  template <int Count>
  SPRAT_INLINE void operator()(U8 (&bytes)[Count]) const {
    uint8x8_t found[Count][2] = {};
    SPRAT_UNROLL
    for (int first = 0; first < 256; first += 32) {
      const auto entries = load<uint8x8x4_t>(table_ + first);
      SPRAT_UNROLL
      for (int i = 0; i < Count; ++i) {
        const U8 indices = bytes[i] - static_cast<uint8_t>(first);
        found[i][0] = vtbx4_u8(found[i][0], entries, vget_low_u8(indices));
        found[i][1] = vtbx4_u8(found[i][1], entries, vget_high_u8(indices));
      }
    }
    SPRAT_UNROLL
    for (int i = 0; i < Count; ++i) bytes[i] = vcombine_u8(found[i][0], found[i][1]);
  }

 private:
  const std::byte* table_;
};

}  // namespace sprat::kernels::SPRAT_SET

#include "kernels/arm/neon.h"

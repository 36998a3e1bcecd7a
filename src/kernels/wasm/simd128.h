// The vector operations for WebAssembly. simd/portable.h has their contracts.
//
// What a relaxed instruction gives depends on the CPU, unless its operands keep to a range. All uses here
// keep to it, but for two. The multiply-add may round once or twice. And SPRAT_EXACT_DOT is for runtimes
// whose dot product base/cpu.cpp has found exact for all codes.
#pragma once

#include <wasm_simd128.h>

#include "kernels/simd/common.h"

namespace sprat::kernels::SPRAT_SET {

template <class V>
SPRAT_INLINE v128_t raw(V value) {
  return bits_as<v128_t>(value);
}

SPRAT_INLINE F32 min(F32 a, F32 b) { return bits_as<F32>(wasm_f32x4_pmin(raw(b), raw(a))); }
SPRAT_INLINE F32 max(F32 a, F32 b) { return bits_as<F32>(wasm_f32x4_pmax(raw(b), raw(a))); }
SPRAT_INLINE F32 at_least(F32 low, F32 x) { return max(low, x); }
SPRAT_INLINE F32 at_most(F32 high, F32 x) { return min(high, x); }

#ifdef __wasm_relaxed_simd__

SPRAT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return bits_as<F32>(wasm_f32x4_relaxed_madd(raw(a), raw(b), raw(c)));
}

SPRAT_INLINE I32 round_to_int(F32 x) { return wasm_i32x4_relaxed_trunc_f32x4(wasm_f32x4_nearest(raw(x))); }

// dot_quads, if the bytes of `a` are below 128.
SPRAT_INLINE I32 dot_small_quads(I32 sum, I32 a, I32 b) {
  return wasm_i32x4_relaxed_dot_i8x16_i7x16_add(b, a, sum);
}

// A code is 128 times the first plus the second.
SPRAT_INLINE I32 top_bits(I32 codes) { return wasm_u8x16_shr(codes, 7); }
SPRAT_INLINE I32 low_bits(I32 codes) { return codes & hoisted(splat<I32>(0x7f7f7f7f)); }
SPRAT_INLINE I32 join_sums(I32 of_low_bits, I32 of_top_bits) {
  return wasm_i32x4_add(of_low_bits, wasm_i32x4_shl(of_top_bits, 7));
}

// Adds to each lane the products of its four unsigned bytes in a and signed bytes in b, modulo 2^32.
SPRAT_INLINE I32 dot_quads(I32 sum, I32 a, I32 b) {
#ifdef SPRAT_EXACT_DOT
  return dot_small_quads(sum, a, b);
#else
  return join_sums(dot_small_quads(sum, low_bits(a), b), dot_small_quads(I32{}, top_bits(a), b));
#endif
}

#else

SPRAT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }

// The saturating conversion takes seven instructions on x86. Here the bits of the sum count in ones, and go
// on rising beyond 2^22. They must only not turn negative.
SPRAT_INLINE I32 round_to_int(F32 x) {
  const F32 magic = splat<F32>(0x1.8p23F);
  return wasm_i32x4_max(raw(x + magic), I32{}) - raw(magic);
}

#endif

template <class To, class From>
SPRAT_INLINE To widen(From narrow) {
  return __builtin_convertvector(narrow, To);
}

SPRAT_INLINE I32 dot_pairs(I32 sum, I32 a, I32 b) { return wasm_i32x4_add(sum, wasm_i32x4_dot_i16x8(a, b)); }

template <int Bits, bool High>
SPRAT_INLINE U8 interleave(U8 a, U8 b) {
  constexpr int size = Bits / 8;
  return [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(
        a, b, (I / size % 2 * 16 + (High ? 8 : 0) + I / (2 * size) * size + I % size)...);
  }(std::make_integer_sequence<int, 16>());
}

template <bool High>
SPRAT_INLINE I32 multiply_wide(I16 a, I16 b) {
  return High ? wasm_i32x4_extmul_high_i16x8(raw(a), raw(b)) : wasm_i32x4_extmul_low_i16x8(raw(a), raw(b));
}

template <bool High>
SPRAT_INLINE I16 subtract_wide(U8 a, U8 b) {
  return bits_as<I16>(interleave<8, High>(a, U8{})) - bits_as<I16>(interleave<8, High>(b, U8{}));
}

inline constexpr bool narrows_by_halves = false;
SPRAT_INLINE I16 narrow_signed(I32 a, I32 b) { return bits_as<I16>(wasm_i16x8_narrow_i32x4(a, b)); }
SPRAT_INLINE U8 narrow_unsigned(I16 a, I16 b) { return bits_as<U8>(wasm_u8x16_narrow_i16x8(raw(a), raw(b))); }
SPRAT_INLINE I16 add_saturating(I16 a, I16 b) { return bits_as<I16>(wasm_i16x8_add_sat(raw(a), raw(b))); }

class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) : table_(reinterpret_cast<const uint8_t*>(table)) {}
  template <int Count>
  SPRAT_INLINE void operator()(U8 (&vectors)[Count]) const {
    SPRAT_UNROLL
    for (U8& bytes : vectors) bytes = find(bytes);
  }

 private:
#ifdef __wasm_relaxed_simd__
  // A shuffle looks up the low four bits in a row of 16 entries. The top bit leaves zeros from one half of
  // the table, and the three other bits choose among the eight rows that remain.
  template <int First = 0, int Rows = 8>
  SPRAT_INLINE U8 find(U8 bytes) const {
    if constexpr (Rows == 1) {
      const auto shuffle = [&](int row, U8 index) {
        return bits_as<U8>(wasm_i8x16_relaxed_swizzle(load<v128_t>(table_ + 16 * row), raw(index)));
      };
      const U8 index = bytes & hoisted(splat<U8>(uint8_t{0x8f}));
      return shuffle(First, index) | shuffle(First + 8, index ^ hoisted(splat<U8>(uint8_t{0x80})));
    } else {
      const U8 lower = find<First, Rows / 2>(bytes);
      const U8 upper = find<First + Rows / 2, Rows / 2>(bytes);
      const auto is_lower = (bytes & hoisted(splat<U8>(uint8_t{8 * Rows}))) == 0;
      return bits_as<U8>(wasm_i8x16_relaxed_laneselect(raw(lower), raw(upper), raw(is_lower)));
    }
  }
#else
  // The strict shuffle and select take several instructions each on x86, and lose to this.
  SPRAT_INLINE U8 find(U8 bytes) const {
    SPRAT_UNROLL
    for (int i = 0; i < vector_bytes; ++i) bytes[i] = table_[bytes[i]];
    return bytes;
  }
#endif

  const uint8_t* table_;
};

}  // namespace sprat::kernels::SPRAT_SET

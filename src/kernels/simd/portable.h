// The vector operations in plain C++, for any CPU. The comments here are the contract of every other version.
#pragma once

#include "kernels/simd/common.h"

namespace sprat::kernels::SPRAT_SET {

// a * b + c, with one rounding or two.
SPRAT_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }

// These two keep a NaN in `x`.
SPRAT_INLINE F32 at_least(F32 low, F32 x) { return max(low, x); }
SPRAT_INLINE F32 at_most(F32 high, F32 x) { return min(high, x); }

// Half to even, for values below 2^31. Beyond 2^22 only the sign and "huge" are kept.
SPRAT_INLINE I32 round_to_int(F32 x) {
  const F32 magic = splat<F32>(0x1.8p23F);
  const F32 limit = splat<F32>(0x1p22F);
  return bits_as<I32>(min(max(x, -limit), limit) + magic) - bits_as<I32>(magic);
}

// To twice or four times the width, extending signed types by their sign.
template <class To, class From>
SPRAT_INLINE To widen(From narrow) {
  return __builtin_convertvector(narrow, To);
}

// Adds to each lane the products of its two signed 16-bit halves, modulo 2^32.
SPRAT_INLINE I32 dot_pairs(I32 sum, I32 a, I32 b) {
  const auto low = [](I32 v) { return bits_as<I32>(bits_as<U32>(v) << 16) >> 16; };
  return bits_as<I32>(bits_as<U32>(sum) + bits_as<U32>(low(a) * low(b)) +
                      bits_as<U32>((a >> 16) * (b >> 16)));
}

// The rest work on each 16 bytes by themselves.
// The low or high halves of a and b, taking turns by elements of `Bits` bits.
template <int Bits, bool High>
SPRAT_INLINE U8 interleave(U8 a, U8 b) {
  constexpr int size = Bits / 8;
  uint8_t mixed[16];
  SPRAT_UNROLL
  for (int i = 0; i < 16; ++i) {
    const int from = (High ? 8 : 0) + i / (2 * size) * size + i % size;
    mixed[i] = i / size % 2 == 0 ? a[from] : b[from];
  }
  return load<U8>(mixed);
}

// The products of the low or high halves of a and b.
template <bool High>
SPRAT_INLINE I32 multiply_wide(I16 a, I16 b) {
  const auto half = [](I16 v) { return bits_as<I32>(interleave<16, High>(bits_as<U8>(v), U8{})); };
  return dot_pairs(I32{}, half(a), half(b));
}

// The differences of the low or high halves of a and b.
template <bool High>
SPRAT_INLINE I16 subtract_wide(U8 a, U8 b) {
  return bits_as<I16>(interleave<8, High>(a, U8{})) - bits_as<I16>(interleave<8, High>(b, U8{}));
}

// Whether narrow_signed takes an instruction for each operand. Then there is also a narrow_wrapping.
inline constexpr bool narrows_by_halves = false;

// a, then b, saturated to half the width.
SPRAT_INLINE I16 narrow_signed(I32 a, I32 b) {
  const auto narrow = [](I32 v) {
    return __builtin_convertvector(min(max(v, splat<I32>(INT16_MIN)), splat<I32>(INT16_MAX)),
                                   Vec<int16_t, 8>);
  };
  return __builtin_shufflevector(narrow(a), narrow(b), 0, 1, 2, 3, 4, 5, 6, 7);
}
SPRAT_INLINE U8 narrow_unsigned(I16 a, I16 b) {
  const auto narrow = [](I16 v) {
    return __builtin_convertvector(min(max(v, I16{}), splat<I16>(int16_t{255})), Vec<uint8_t, 8>);
  };
  return __builtin_shufflevector(narrow(a), narrow(b), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

// Saturating, for b >= 0.
SPRAT_INLINE I16 add_saturating(I16 a, I16 b) { return min(a, splat<I16>(int16_t{INT16_MAX}) - b) + b; }

// Replaces each byte by its entry in a table of 256.
class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) : table_(reinterpret_cast<const uint8_t*>(table)) {}
  template <int Count>
  void operator()(U8 (&vectors)[Count]) const {
    for (U8& bytes : vectors) {
      for (int i = 0; i < vector_bytes; ++i) bytes[i] = table_[bytes[i]];
    }
  }

 private:
  const uint8_t* table_;
};

}  // namespace sprat::kernels::SPRAT_SET

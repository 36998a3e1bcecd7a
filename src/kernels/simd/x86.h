// The vector operations for AVX2 and AVX-512, on vectors of 16, 32 or 64 bytes. portable.h has their
// contracts.
#pragma once

#include <immintrin.h>

#include "kernels/simd/vector.h"

// Returns, as `Result`, the intrinsic `name` of V's width applied to the other arguments.
#define SPRAT_RETURN_INTRINSIC(Result, name, ...)       \
  if constexpr (sizeof(V) == 64) {                      \
    return bits_as<Result>(_mm512_##name(__VA_ARGS__)); \
  } else if constexpr (sizeof(V) == 32) {               \
    return bits_as<Result>(_mm256_##name(__VA_ARGS__)); \
  } else {                                              \
    return bits_as<Result>(_mm_##name(__VA_ARGS__));    \
  }

namespace sprat::kernels::SPRAT_SET {

inline constexpr bool has_pair_products = true;

// As the integer intrinsics want it.
template <class V>
SPRAT_INLINE Vec<long long, sizeof(V)> raw(V value) {
  return bits_as<Vec<long long, sizeof(V)>>(value);
}

#ifdef __AVX512BW__

inline constexpr bool has_masked_stores = true;

SPRAT_INLINE uint64_t first_bits(ptrdiff_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

template <class V>
SPRAT_INLINE V load_first(const void* address, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return load<V>(address);
  SPRAT_RETURN_INTRINSIC(V, maskz_loadu_epi8, first_bits(bytes), address)
}

template <class V>
SPRAT_INLINE void store_first(void* address, V value, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return store(address, value);
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(address, first_bits(bytes), raw(value));
  } else if constexpr (sizeof(V) == 32) {
    _mm256_mask_storeu_epi8(address, first_bits(bytes), raw(value));
  } else {
    _mm_mask_storeu_epi8(address, first_bits(bytes), raw(value));
  }
}

#else

inline constexpr bool has_masked_stores = false;

template <class V>
SPRAT_INLINE V load_first(const void* address, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return load<V>(address);
  if constexpr (sizeof(V) >= 16) {
    if (bytes % 4 == 0) {
      using Words = Vec<int32_t, sizeof(V)>;
      constexpr int32_t starts[] = {0, 4, 8, 12, 16, 20, 24, 28};
      const Words wanted = load<Words>(starts) < splat<Words>(static_cast<int32_t>(bytes));
      SPRAT_RETURN_INTRINSIC(V, maskload_epi32, static_cast<const int*>(address), raw(wanted))
    }
  }
  V value = {};
  copy_short<V>(&value, address, bytes);
  return value;
}

// AMD's masked stores are slow, so this goes by pieces.
template <class V>
SPRAT_INLINE void store_first(void* address, V value, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return store(address, value);
  copy_short<V>(address, &value, bytes);
}

#endif

template <class V>
SPRAT_INLINE V multiply_add(V a, V b, V c) {
  SPRAT_RETURN_INTRINSIC(V, fmadd_ps, a, b, c)
}

template <class V>
inline constexpr bool is_float_vector = __is_same(V, Vec<float, sizeof(V)>);

template <class V>
SPRAT_INLINE V min(V a, V b) {
  if constexpr (is_float_vector<V>) {
    SPRAT_RETURN_INTRINSIC(V, min_ps, a, b)
  } else {
    return a < b ? a : b;
  }
}

template <class V>
SPRAT_INLINE V max(V a, V b) {
  if constexpr (is_float_vector<V>) {
    SPRAT_RETURN_INTRINSIC(V, max_ps, a, b)
  } else {
    return a > b ? a : b;
  }
}

SPRAT_INLINE F32 at_least(F32 low, F32 x) { return max(low, x); }
SPRAT_INLINE F32 at_most(F32 high, F32 x) { return min(high, x); }

template <class V>
SPRAT_INLINE auto round_to_int(V x) {
  using Result = Vec<int32_t, sizeof(V)>;
  SPRAT_RETURN_INTRINSIC(Result, cvtps_epi32, x)
}

template <class V, class From>
SPRAT_INLINE V widen(From narrow) {
  if constexpr (sizeof(From) == 8) {
    return bits_as<V>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bits_as<long long>(narrow))));
  } else if constexpr (sizeof(V) == 4 * sizeof(From)) {
    SPRAT_RETURN_INTRINSIC(V, cvtepu8_epi32, raw(narrow))
  } else if constexpr (__is_same(From, Vec<int8_t, sizeof(From)>)) {
    SPRAT_RETURN_INTRINSIC(V, cvtepi8_epi16, raw(narrow))
  } else {
    SPRAT_RETURN_INTRINSIC(V, cvtepu8_epi16, raw(narrow))
  }
}

// The dot products are assembly because GCC copies every accumulator around the intrinsics.
#if defined(__AVX512VNNI__)
#define SPRAT_VNNI ""
#elif defined(__AVXVNNI__)
#define SPRAT_VNNI "%{vex%} "
#endif

template <class V>
SPRAT_INLINE V dot_pairs(V sum, V a, V b) {
#ifdef SPRAT_VNNI
  asm(SPRAT_VNNI "vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  V products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#endif
  return sum;
}

#ifdef SPRAT_VNNI
// Adds to each lane the products of its four unsigned bytes in a and signed bytes in b, modulo 2^32.
template <class V>
SPRAT_INLINE V dot_quads(V sum, V a, V b) {
  asm(SPRAT_VNNI "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
#endif

template <int Bits, bool High, class V>
SPRAT_INLINE V interleave(V a, V b) {
  if constexpr (Bits == 8 && High) {
    SPRAT_RETURN_INTRINSIC(V, unpackhi_epi8, raw(a), raw(b))
  } else if constexpr (Bits == 8) {
    SPRAT_RETURN_INTRINSIC(V, unpacklo_epi8, raw(a), raw(b))
  } else if constexpr (High) {
    SPRAT_RETURN_INTRINSIC(V, unpackhi_epi16, raw(a), raw(b))
  } else {
    SPRAT_RETURN_INTRINSIC(V, unpacklo_epi16, raw(a), raw(b))
  }
}

template <bool High, class V>
SPRAT_INLINE I32 multiply_wide(V a, V b) {
  SPRAT_RETURN_INTRINSIC(I32, madd_epi16, raw(interleave<16, High>(a, V{})),
                         raw(interleave<16, High>(b, V{})))
}

template <bool High>
SPRAT_INLINE I16 subtract_wide(U8 a, U8 b) {
  return bits_as<I16>(interleave<8, High>(a, U8{})) - bits_as<I16>(interleave<8, High>(b, U8{}));
}

inline constexpr bool narrows_by_halves = false;

template <class V>
SPRAT_INLINE auto narrow_signed(V a, V b) {
  using Result = Vec<int16_t, sizeof(V)>;
  SPRAT_RETURN_INTRINSIC(Result, packs_epi32, raw(a), raw(b))
}

template <class V>
SPRAT_INLINE auto narrow_unsigned(V a, V b) {
  using Result = Vec<uint8_t, sizeof(V)>;
  SPRAT_RETURN_INTRINSIC(Result, packus_epi16, raw(a), raw(b))
}

template <class V>
SPRAT_INLINE V add_saturating(V a, V b) {
  SPRAT_RETURN_INTRINSIC(V, adds_epi16, raw(a), raw(b))
}

template <class V>
SPRAT_INLINE V order_narrowed(V bytes) {
  const auto words = bits_as<Vec<int32_t, sizeof(V)>>(bytes);
  if constexpr (sizeof(V) == 64) {
    return bits_as<V>(
        __builtin_shufflevector(words, words, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  } else {
    return bits_as<V>(__builtin_shufflevector(words, words, 0, 4, 1, 5, 2, 6, 3, 7));
  }
}

#ifdef __AVX512VBMI__

class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) {
    for (ptrdiff_t i = 0; i < 4; ++i) quarters_[i] = load<U8>(table + 64 * i);
  }
  template <int Count>
  SPRAT_INLINE void operator()(U8 (&vectors)[Count]) const {
    SPRAT_UNROLL
    for (U8& bytes : vectors) bytes = find(bytes);
  }

 private:
  SPRAT_INLINE U8 find(U8 bytes) const {
    const __m512i low = _mm512_permutex2var_epi8(raw(quarters_[0]), raw(bytes), raw(quarters_[1]));
    const __m512i high = _mm512_permutex2var_epi8(raw(quarters_[2]), raw(bytes), raw(quarters_[3]));
    return bits_as<U8>(_mm512_mask_blend_epi8(_mm512_movepi8_mask(raw(bytes)), low, high));
  }

  U8 quarters_[4] = {};
};

#else

// A byte shuffle looks up 16 entries, and gives zero for a negative index. Stepping an index down by 16
// therefore hits every row of 16 up to its own; each row holds its difference to the one before, so they
// cancel.
class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) {
    U8 previous = {};
    for (ptrdiff_t row = 0; row < 16; ++row) {
      U8 entries = {};
      for (int at = 0; at < vector_bytes; at += 16) {
        __builtin_memcpy(reinterpret_cast<std::byte*>(&entries) + at, table + 16 * row, 16);
      }
      differences_[row] = row % 8 == 0 ? entries : entries ^ previous;
      previous = entries;
    }
  }
  template <int Count>
  SPRAT_INLINE void operator()(U8 (&vectors)[Count]) const {
    SPRAT_UNROLL
    for (U8& bytes : vectors) bytes = find(bytes);
  }

 private:
  SPRAT_INLINE U8 find(U8 bytes) const {
    U8 index = bytes & 127;
    U8 low = {};
    U8 high = {};
    SPRAT_UNROLL
    for (int row = 0; row < 8; ++row, index -= 16) {
      low ^= shuffle(differences_[row], index);
      high ^= shuffle(differences_[row + 8], index);
    }
    return bits_as<Vec<int8_t>>(bytes) < 0 ? high : low;
  }

  U8 differences_[16] = {};

  template <class V>
  SPRAT_INLINE static V shuffle(V entries, V index) {
    SPRAT_RETURN_INTRINSIC(V, shuffle_epi8, raw(entries), raw(index));
  }
};

#endif

}  // namespace sprat::kernels::SPRAT_SET

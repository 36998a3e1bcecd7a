// Vector types, and the operations on them that the compiler does well by itself.
//
// Everything lives in the namespace of the kernel set being compiled. Kernels must call no inline function
// from outside it, the standard library included, or the linker may hand an AVX-512 copy to an AVX2 machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/geometry.h"
#include "kernels/work.h"

#ifdef SPRAT_COMPACT
#define SPRAT_INLINE inline
#define SPRAT_UNROLL
#else
#define SPRAT_INLINE [[gnu::always_inline]] inline
#define SPRAT_UNROLL _Pragma("GCC unroll 32")
#endif

namespace sprat::kernels::SPRAT_SET {

inline constexpr IsaGeometry geometry = geometry_of(Isa::SPRAT_ISA);
inline constexpr int vector_bytes = geometry.vector_bytes;
inline constexpr int lanes = geometry.lanes();

template <class T, int Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC needs a typedef.
};
template <class T, int Bytes = vector_bytes>
using Vec = typename VectorOf<T, Bytes>::Type;

using F32 = Vec<float>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;
using I16 = Vec<int16_t>;
using U8 = Vec<uint8_t>;

template <class To, class From>
SPRAT_INLINE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
SPRAT_INLINE V load(const void* address) {
  V value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

template <class V>
SPRAT_INLINE void store(void* address, V value) {
  __builtin_memcpy(address, &value, sizeof value);
}

template <int... Indices, class Body>
SPRAT_INLINE void unroll_over(std::integer_sequence<int, Indices...> /*indices*/, Body body) {
  (body.template operator()<Indices>(), ...);
}

// Calls body<0>() to body<Count - 1>(), where an index must be a constant.
template <int Count, class Body>
SPRAT_INLINE void unroll(Body body) {
  unroll_over(std::make_integer_sequence<int, Count>(), body);
}

template <int First, class V, int... Indices>
SPRAT_INLINE auto elements_from(V whole, std::integer_sequence<int, Indices...> /*indices*/) {
  return __builtin_shufflevector(whole, whole, (First + Indices)...);
}

// The `Index`-th piece of `Bytes` bytes.
template <int Bytes, int Index>
SPRAT_INLINE Vec<uint8_t, Bytes> piece(U8 whole) {
  return bits_as<Vec<uint8_t, Bytes>>(
      elements_from<Index * Bytes / 4>(bits_as<I32>(whole), std::make_integer_sequence<int, Bytes / 4>()));
}

// Keeps a constant in a register. WebAssembly's compiler would write it out at each use, and a runtime builds
// it there with three instructions.
template <class V>
SPRAT_INLINE V hoisted(V constant) {
#ifdef __wasm_simd128__
  asm("" : "+r"(constant));
#endif
  return constant;
}

// Subtracting zero keeps every value, -0.0 too.
template <class V, class T>
SPRAT_INLINE V splat(T value) {
#ifdef __wasm_simd128__
  if constexpr (__is_same(V, F32)) {
    if (__builtin_constant_p(value)) return hoisted(value - V{});
  }
#endif
  return value - V{};
}

template <class V>
SPRAT_INLINE Vec<float, sizeof(V)> to_float(V integers) {
  return __builtin_convertvector(bits_as<Vec<int32_t, sizeof(V)>>(integers), Vec<float, sizeof(V)>);
}

template <class Params>
SPRAT_INLINE const Params& params_of(const Work& work) {
  return *static_cast<const Params*>(work.params);
}

SPRAT_INLINE constexpr ptrdiff_t ceil_div(ptrdiff_t a, ptrdiff_t b) { return (a + b - 1) / b; }
SPRAT_INLINE constexpr ptrdiff_t round_up(ptrdiff_t a, ptrdiff_t b) { return ceil_div(a, b) * b; }
SPRAT_INLINE constexpr ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
SPRAT_INLINE constexpr ptrdiff_t most(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }

// Copies fewer bytes than V has, without a call, which would spill every vector register.
template <class V>
SPRAT_INLINE void copy_short(void* to, const void* from, ptrdiff_t bytes) {
  ptrdiff_t at = 0;
  SPRAT_UNROLL
  for (int shift = __builtin_ctz(sizeof(V)) - 1; shift >= 0; --shift) {
    const ptrdiff_t piece = ptrdiff_t{1} << shift;
    if ((bytes & piece) == 0) continue;
    __builtin_memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, piece);
    at += piece;
  }
}

}  // namespace sprat::kernels::SPRAT_SET

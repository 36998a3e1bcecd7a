// A product of bytes for instruction sets that have no dot product, where one factor is small.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

// Adds to each 16-bit half of a lane the products of its two unsigned bytes in a and signed bytes in b,
// modulo 2^16. Each two products must add up to a 16-bit number. In WebAssembly, a's bytes must be below 128.
template <class V>
SPRAT_INLINE V dot_small_pairs(V sum, V a, V b) {
#ifdef __AVX2__
  V products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
#elif defined(__wasm_relaxed_simd__)
  return wasm_i16x8_add(sum, wasm_i16x8_relaxed_dot_i8x16_i7x16(b, a));
#else
  using Halves = Vec<uint16_t, sizeof(V)>;
  const auto x = bits_as<Halves>(a);
  const auto y = bits_as<Halves>(b) ^ 0x8080;
  return bits_as<V>(bits_as<Halves>(sum) + (x & 0xff) * ((y & 0xff) - 128) + (x >> 8) * ((y >> 8) - 128));
#endif
}

// Each lane's two signed 16-bit halves, added.
SPRAT_INLINE I32 sum_of_halves(I32 x) {
#ifdef __AVX2__
  asm("vpmaddwd %1, %0, %0" : "+v"(x) : "vm"(splat<I32>(0x10001)));
  return x;
#elif defined(__wasm_simd128__)
  return wasm_i32x4_extadd_pairwise_i16x8(x);
#else
  return (x >> 16) + (bits_as<I32>(bits_as<U32>(x) << 16) >> 16);
#endif
}

}  // namespace sprat::kernels::SPRAT_SET

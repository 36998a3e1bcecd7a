// The vector operations that Arm and WebAssembly have no better way to do than portable code.
#pragma once

#include "kernels/simd/vector.h"

namespace sprat::kernels::SPRAT_SET {

// Whether store_first is as cheap as a store.
inline constexpr bool has_masked_stores = false;
// Whether dot_pairs is cheaper than a 32-bit multiply.
#ifdef __wasm_simd128__
inline constexpr bool has_pair_products = true;
#else
inline constexpr bool has_pair_products = false;
#endif

// The first `bytes` bytes, at least one, and zeros after them. No other byte is touched.
template <class V>
SPRAT_INLINE V load_first(const void* address, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return load<V>(address);
  V value = {};
  copy_short<V>(&value, address, bytes);
  return value;
}

template <class V>
SPRAT_INLINE void store_first(void* address, V value, ptrdiff_t bytes) {
  if (bytes >= ptrdiff_t{sizeof(V)}) return store(address, value);
  copy_short<V>(address, &value, bytes);
}

// If either is NaN, these give `b`.
template <class V>
SPRAT_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
SPRAT_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// After four vectors were narrowed to bytes, puts the bytes in the order of those vectors.
SPRAT_INLINE U8 order_narrowed(U8 bytes) { return bytes; }

}  // namespace sprat::kernels::SPRAT_SET

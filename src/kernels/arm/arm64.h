// The vector operations for arm64: those of neon.h, and those that need its own instructions.
#pragma once

#include "kernels/arm/neon.h"

namespace sprat::kernels::SPRAT_SET {

// The 16-bit products of the low or high halves of signed bytes, in volatile assembly.
template <bool High, bool Add>
SPRAT_INLINE void multiply_half(I16& products, U8 a, I16 b) {
  if constexpr (Add && High) {
    asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(products) : "w"(a), "w"(b));
  } else if constexpr (Add) {
    asm volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(products) : "w"(a), "w"(b));
  } else if constexpr (High) {
    asm volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products) : "w"(a), "w"(b));
  } else {
    asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
  }
}

// Loads in volatile assembly keep their place, well before their use. They name no memory, so this comes
// first.
SPRAT_INLINE void finish_stores() { asm volatile("" ::: "memory"); }

// Vectors `First` and `First + 1` from `address`, as far as there are any.
template <int First, int Count, class V>
SPRAT_INLINE void load_two(V (&vectors)[Count], const std::byte* address) {
  if constexpr (First + 1 < Count) {
    asm volatile("ldp %q0, %q1, [%2, %3]"
                 : "=w"(vectors[First]), "=w"(vectors[First + 1])
                 : "r"(address), "i"(16 * First));
  } else if constexpr (First < Count) {
    asm volatile("ldr %q0, [%1, %2]" : "=w"(vectors[First]) : "r"(address), "i"(16 * First));
  }
}

// Calls use<I>(vector) for `Count` vectors of weights, which are loaded two ahead. `first` runs after the
// first load, to hide it.
template <int Count, class V, class First, class Use>
SPRAT_INLINE void for_weights(const std::byte*& weights, First first, Use use) {
  V vectors[Count];
  load_two<0>(vectors, weights);
  first();
  unroll<Count>([&]<int I>() __attribute__((always_inline)) {
    if constexpr (I % 2 == 0) load_two<I + 2>(vectors, weights);
    use.template operator()<I>(vectors[I]);
  });
  weights += Count * sizeof(V);
}

// A table lookup takes 64 entries, and leaves the bytes whose index is beyond them.
class ByteTable {
 public:
  explicit ByteTable(const std::byte* table) : table_(reinterpret_cast<const uint8_t*>(table)) {}
  template <int Count>
  SPRAT_INLINE void operator()(U8 (&bytes)[Count]) const {
    U8 found[Count];
    SPRAT_UNROLL
    for (int first = 0; first < 256; first += 64) {
      const uint8x16x4_t entries = vld1q_u8_x4(table_ + first);
      SPRAT_UNROLL
      for (int i = 0; i < Count; ++i) {
        found[i] = first == 0 ? vqtbl4q_u8(entries, bytes[i])
                              : vqtbx4q_u8(found[i], entries, bytes[i] - static_cast<uint8_t>(first));
      }
    }
    SPRAT_UNROLL
    for (int i = 0; i < Count; ++i) bytes[i] = found[i];
  }

 private:
  const uint8_t* table_;
};

}  // namespace sprat::kernels::SPRAT_SET

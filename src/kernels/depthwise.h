// The inner loop that float and integer depthwise convolutions share.
#pragma once

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

SPRAT_INLINE F32 add_tap(F32 sum, F32 input, F32 weights) { return multiply_add(input, weights, sum); }
template <class V>
SPRAT_INLINE V add_tap(V sum, V input, V weights) {
  if constexpr (geometry.widening_dot) {
    return dot_halves(sum, input, weights);
  } else {
    return dot(sum, input, weights);
  }
}

// Adds one row of a window to `Pixels` neighbouring outputs. `fetch(i)` gives input column i. Each column is
// loaded once, for all the windows that cover it. `Size` 0 takes the geometry from `columns` instead.
template <int Size, int Stride, int Pixels, class V, class Fetch>
SPRAT_INLINE void slide_window(V (&sums)[Pixels], const std::byte* weights, const Axis& columns,
                               Fetch fetch) {
  if constexpr (Size == 0) {
    for (ptrdiff_t tap = 0; tap < columns.size; ++tap) {
      const V weight = load<V>(weights + tap * vector_bytes);
      SPRAT_UNROLL
      for (ptrdiff_t x = 0; x < Pixels; ++x) {
        sums[x] = add_tap(sums[x], fetch(x * columns.stride + tap * columns.dilation), weight);
      }
    }
  } else {
    V taps[Size];
    SPRAT_UNROLL
    for (ptrdiff_t tap = 0; tap < Size; ++tap) taps[tap] = load<V>(weights + tap * vector_bytes);
    SPRAT_UNROLL
    for (int column = 0; column < (Pixels - 1) * Stride + Size; ++column) {
      const V input = fetch(column);
      SPRAT_UNROLL
      for (int x = 0; x < Pixels; ++x) {
        const int tap = column - x * Stride;
        if (tap >= 0 && tap < Size) sums[x] = add_tap(sums[x], input, taps[tap]);
      }
    }
  }
}

// Calls `use.operator()<Size, Stride>()` with the window's own numbers where they have a version, else with
// 0.
template <class Use>
SPRAT_INLINE void with_window(const Axis& columns, Use use) {
  const bool dense = columns.dilation == 1;
  if (dense && columns.size == 3 && columns.stride == 1) return use.template operator()<3, 1>();
  if (dense && columns.size == 3 && columns.stride == 2) return use.template operator()<3, 2>();
  if (dense && columns.size == 5 && columns.stride == 1) return use.template operator()<5, 1>();
  if (dense && columns.size == 5 && columns.stride == 2) return use.template operator()<5, 2>();
  if (dense && columns.size == 7 && columns.stride == 1) return use.template operator()<7, 1>();
  use.template operator()<0, 0>();
}

}  // namespace sprat::kernels::SPRAT_SET

// Sums and extremes across the lanes of a vector, and of a run of floats.
#pragma once

#include <utility>

#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {

inline constexpr float infinity = __builtin_inff();

template <int Distance, int... Lane>
SPRAT_INLINE F32 swap_lanes(F32 x, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Lane ^ Distance)...);
}

// Joins all lanes, and leaves the result in each.
template <int Distance = lanes / 2, class Join>
SPRAT_INLINE F32 across_lanes(F32 x, Join join) {
  x = join(x, swap_lanes<Distance>(x, std::make_integer_sequence<int, lanes>()));
  if constexpr (Distance > 1) return across_lanes<Distance / 2>(x, join);
  return x;
}

// The first `count` lanes of x, and the rest of `other`.
SPRAT_INLINE F32 first_lanes(F32 x, ptrdiff_t count, F32 other) {
  static constexpr int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(numbers) < static_cast<int32_t>(count) ? x : other;
}

// Joins term(position, count) over `length` elements, and leaves the result in each lane. Two chains of
// operations run side by side.
template <class Term, class Join>
SPRAT_INLINE F32 across_run(ptrdiff_t length, float neutral, Term term, Join join) {
  constexpr ptrdiff_t step = lanes;
  F32 even = splat<F32>(neutral);
  F32 odd = even;
  ptrdiff_t at = 0;
  for (; at + 2 * step <= length; at += 2 * step) {
    even = join(even, term(at, step));
    odd = join(odd, term(at + step, step));
  }
  for (; at < length; at += step) {
    const ptrdiff_t count = least(length - at, step);
    even = join(even, first_lanes(term(at, count), count, splat<F32>(neutral)));
  }
  return across_lanes(join(even, odd), join);
}

// A long run is summed in blocks, which keeps its rounding error small.
template <class Term>
SPRAT_INLINE F32 sum_of_run(ptrdiff_t length, Term term) {
  constexpr ptrdiff_t block = 4096;
  F32 total = {};
  for (ptrdiff_t first = 0; first < length; first += block) {
    total += across_run(
        least(block, length - first), 0,
        [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) { return term(first + at, count); },
        [](F32 a, F32 b) { return a + b; });
  }
  return total;
}

// Reads floats as a term of the above.
struct Floats32 {
  const float* values;
  SPRAT_INLINE F32 operator()(ptrdiff_t at, ptrdiff_t count) const {
    return load_first<F32>(values + at, 4 * count);
  }
};

// These two pass over NaN.
SPRAT_INLINE F32 largest_of(const float* values, ptrdiff_t length) {
  return across_run(length, -infinity, Floats32{values}, [](F32 best, F32 x) { return max(x, best); });
}
SPRAT_INLINE F32 smallest_of(const float* values, ptrdiff_t length) {
  return across_run(length, infinity, Floats32{values}, [](F32 best, F32 x) { return min(x, best); });
}

}  // namespace sprat::kernels::SPRAT_SET

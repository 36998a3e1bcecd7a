// The vector operations of the kernel set being compiled, and the output stages built from them.
#pragma once

#include "kernels/params.h"

#if defined(SPRAT_NEON)
#include "kernels/arm/arm64.h"
#elif defined(SPRAT_ARMV7)
#include "kernels/arm/armv7.h"
#elif defined(__AVX2__)
#include "kernels/simd/x86.h"
#elif defined(__wasm_simd128__)
#include "kernels/wasm/simd128.h"
#else
#include "kernels/simd/portable.h"
#endif

namespace sprat::kernels::SPRAT_SET {

// Unsigned codes as the dot product takes them: less IsaGeometry::code_offset.
template <class V>
SPRAT_INLINE V centre(V codes) {
  return codes ^ uint8_t { geometry.code_offset };
}

// The dot product of 8-bit kernels: four centred codes a lane, or without such an instruction two 16-bit
// halves.
template <class V>
SPRAT_INLINE V dot(V sum, V activations, V weights) {
  if constexpr (geometry.dot_product) {
    return dot_quads(sum, activations, weights);
  } else {
    return dot_pairs(sum, activations, weights);
  }
}

// Like narrow_signed. `Bounded` promises that nothing saturates.
template <bool Bounded, class V>
SPRAT_INLINE auto narrow(V a, V b) {
  if constexpr (Bounded && narrows_by_halves) {
    return narrow_wrapping(a, b);
  } else {
    return narrow_signed(a, b);
  }
}

// Asks for memory that is about to be read. The addresses need not be valid.
SPRAT_INLINE void prefetch(const void* address, ptrdiff_t bytes) {
  SPRAT_UNROLL
  for (ptrdiff_t at = 0; at < bytes; at += 64)
    __builtin_prefetch(static_cast<const std::byte*>(address) + at);
}

// Clamps floats. NaN passes through.
struct Clamp {
  F32 low;
  F32 high;

  explicit Clamp(const OutputRange& range) : low(splat<F32>(range.min)), high(splat<F32>(range.max)) {}
  SPRAT_INLINE F32 operator()(F32 x) const { return at_most(high, at_least(low, x)); }
};

// Turns integers into unsigned codes: adds the zero point and clamps.
template <int Bytes = vector_bytes>
struct CodePacker {
  using Words = Vec<int32_t, Bytes>;
  using Halves = Vec<int16_t, Bytes>;
  using Codes = Vec<uint8_t, Bytes>;

  Halves zero_point;
  Codes low;
  Codes high;
  bool rectified;  // The lowest code is the zero point, as after a ReLU, so narrowing clamps from below.
  bool clamps;     // Not every code is allowed.

  explicit CodePacker(const OutputRange& range)
      : zero_point(splat<Halves>(range.zero_point)),
        low(splat<Codes>(range.min_code)),
        high(splat<Codes>(range.max_code)),
        rectified(range.min_code == range.zero_point && range.min_code <= range.max_code),
        clamps(range.min_code != 0 || range.max_code != UINT8_MAX) {}

  // In the order that narrowing leaves: four codes of each vector by turns.
  template <bool Rectified = false, bool Clamps = true>
  SPRAT_INLINE Codes join(Halves ab, Halves cd) const {
    if constexpr (Rectified) {
      return Clamps ? min(high - low, narrow_unsigned(ab, cd)) + low : narrow_unsigned(ab, cd);
    } else {
      const Codes codes = narrow_unsigned(add_saturating(ab, zero_point), add_saturating(cd, zero_point));
      return Clamps ? min(high, max(low, codes)) : codes;
    }
  }
  template <bool Rectified = false, bool Bounded = false>
  SPRAT_INLINE Codes join(Words a, Words b, Words c, Words d) const {
    return join<Rectified>(narrow<Bounded>(a, b), narrow<Bounded>(c, d));
  }
  SPRAT_INLINE Codes in_order(Words a, Words b, Words c, Words d) const {
    return order_narrowed(join(a, b, c, d));
  }

  // Calls use<Rectified, Clamps>() with the cheapest `join` that is right.
  template <class Use>
  SPRAT_INLINE void choose(Use use) const {
    if (rectified)
      return clamps ? use.template operator()<true, true>() : use.template operator()<true, false>();
    return clamps ? use.template operator()<false, true>() : use.template operator()<false, false>();
  }
};

// In this order NaN becomes the lowest.
SPRAT_INLINE I32 rounded_within(F32 value, float low, float high) {
  return round_to_int(min(max(value, splat<F32>(low)), splat<F32>(high)));
}

// round_half_even(float(sum) * scale). The planner makes sure that it stays below 2^31.
template <class V>
SPRAT_INLINE V rescale(V sum, Vec<float, sizeof(V)> scale) {
  return round_to_int(to_float(sum) * scale);
}

// `lanes` unsigned bytes, or only the first `count` of them, as 32-bit integers.
SPRAT_INLINE I32 load_codes(const std::byte* address, ptrdiff_t count) {
  return widen<I32>(load_first<Vec<uint8_t, lanes>>(address, count));
}

}  // namespace sprat::kernels::SPRAT_SET

// What the compiler's target offers, and the small things that every kernel needs.
#pragma once

#include "kernels/cortex_m/params.h"
#include "kernels/work.h"

// Without optimisation the compiler has too few registers for the assembly, and plain C++ takes its place.
#if defined(__OPTIMIZE__) && defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define SPRAT_HELIUM 1
#include <arm_mve.h>
#else
#define SPRAT_HELIUM 0
#endif

#if defined(__OPTIMIZE__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define SPRAT_DSP 1
#else
#define SPRAT_DSP 0
#endif

#ifdef __FAST_MATH__
#error \
    "sprat's kernels need IEEE arithmetic to give the host's results. Compile this file with -fno-fast-math."
#endif
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "sprat's constants are little-endian."
#endif

// For the bodies of inner loops, which -Os would otherwise call.
#define SPRAT_INLINE [[gnu::always_inline]] inline

namespace sprat::cortex_m {

template <class T>
SPRAT_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

// NaN passes through.
template <class T>
SPRAT_INLINE T clamped(T x, T low, T high) {
  return lesser(x < low ? low : x, high);
}

SPRAT_INLINE bool is_within(int32_t position, int32_t extent) {
  return static_cast<uint32_t>(position) < static_cast<uint32_t>(extent);
}

template <class T>
SPRAT_INLINE const T* as(const void* data) {
  return static_cast<const T*>(data);
}

template <class T>
SPRAT_INLINE T* as_mutable(void* data) {
  return static_cast<T*>(data);
}

// The C libraries of small firmware copy a byte at a time.
SPRAT_INLINE void copy_bytes(void* to, const void* from, int32_t count) {
#if SPRAT_HELIUM
  asm volatile(
      "wlstp.8 lr, %[count], 2f\n"
      "1: vldrb.u8 q0, [%[from]], #16\n"
      "vstrb.8 q0, [%[to]], #16\n"
      "letp lr, 1b\n"
      "2:"
      : [to] "+&r"(to), [from] "+&r"(from)
      : [count] "r"(count)
      : "q0", "lr", "memory");
#else
  auto* target = as_mutable<uint8_t>(to);
  const auto* source = as<uint8_t>(from);
  for (; count >= 4; count -= 4, target += 4, source += 4) __builtin_memcpy(target, source, 4);
  for (; count > 0; --count) *target++ = *source++;
#endif
}

template <class T>
SPRAT_INLINE void fill(T* to, int32_t count, T value) {
  for (int32_t i = 0; i < count; ++i) to[i] = value;
}

// The part of an elementwise stage that one call computes.
template <class In, class Out>
struct Strip {
  Strip(const Work& work, const Extent& extent) : out(as_mutable<Out>(work.output)) {
    const int32_t row = extent.columns * extent.channels;
    in = as<In>(work.input) + (work.row_begin - work.input_first_row) * row;
    position = (work.image * extent.rows + work.row_begin) * row;
    count = (work.row_end - work.row_begin) * row;
  }

  const In* in;
  Out* out;
  int32_t position;  // In the whole tensor.
  int32_t count;
};

}  // namespace sprat::cortex_m

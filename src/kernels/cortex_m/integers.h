// Plain integer arithmetic, which audio front ends have a little of between their routines.
#pragma once

#include "kernels/cortex_m/arithmetic.h"
#include "kernels/cortex_m/fixed_point.h"

namespace sprat::cortex_m {

enum class IntegerFunction : int32_t { add, subtract, multiply, divide, minimum, maximum, shift_left };

// Results wrap. A divisor is positive. If `reversed`, the streamed operand is the function's second.
template <class T>
struct IntegerRule {
  using Element = T;
  IntegerFunction function;
  int32_t reversed;

  SPRAT_INLINE T operator()(int32_t streamed, int32_t other) const {
    const int32_t a = reversed != 0 ? other : streamed;
    const int32_t b = reversed != 0 ? streamed : other;
    const auto x = static_cast<uint32_t>(a);
    const auto y = static_cast<uint32_t>(b);
    // clang-format off
    switch (function) {
      case IntegerFunction::add: return static_cast<T>(x + y);
      case IntegerFunction::subtract: return static_cast<T>(x - y);
      case IntegerFunction::multiply: return static_cast<T>(x * y);
      case IntegerFunction::divide: return static_cast<T>(a / b);
      case IntegerFunction::minimum: return static_cast<T>(lesser(a, b));
      case IntegerFunction::maximum: return static_cast<T>(a < b ? b : a);
      default: return static_cast<T>(y < 32 ? x << y : 0);
    }
    // clang-format on
  }
};

struct CastParams {
  Extent extent;
  Storage from;
  Storage to;
};

inline Status cast_integers(const Work& work) {
  const CastParams p = *as<CastParams>(work.params);
  const int32_t row = p.extent.columns * p.extent.channels;
  const int32_t first = (work.row_begin - work.input_first_row) * row;
  for (int32_t i = 0; i < (work.row_end - work.row_begin) * row; ++i)
    store_integer(work.output, i, p.to, load_integer(work.input, first + i, p.from));
  return Status::ok;
}

}  // namespace sprat::cortex_m

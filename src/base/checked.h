// Arithmetic on numbers that come from a file, and small integer helpers.
#pragma once

#include <cstdint>

#include "base/failure.h"

namespace sprat {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "{} + {} overflows", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "{} * {} overflows", a, b);
  return product;
}

// No tensor has more elements, so kernels may count them in 32 bits.
inline constexpr int64_t max_elements = INT32_MAX;

// The element count. Fails if a dimension is negative, or if the non-zero ones multiply past `max_elements`.
inline int64_t checked_elements(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t dim : shape) {
    require(dim >= 0, "shape {} has a negative dimension", shape);
    if (dim > max_elements / product) {
      fail(Code::limit_exceeded, "shape {} has more than {} elements, sprat's limit", shape, max_elements);
    }
    product *= dim == 0 ? 1 : dim;
  }
  return shape.elements();
}

// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace sprat

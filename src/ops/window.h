// What convolutions, pools and arithmetic share: sliding windows, fused activations and rounding rules.
#pragma once

#include <limits>
#include <string>

#include "graph/graph.h"

namespace sprat {

// A fused activation, in real units: min(max(x, min), max). NaN passes through.
struct Bounds {
  Real min = -std::numeric_limits<double>::infinity();
  Real max = std::numeric_limits<double>::infinity();

  constexpr bool unbounded() const { return min == Bounds().min && max == Bounds().max; }
};

// The bounds as codes of a quantized type: round_half_even(clamp(bound / scale + zero point)).
CodeRange code_bounds(const Bounds& bounds, const TensorType& type);

// How a window slides along one spatial axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  constexpr int64_t span() const { return (size - 1) * dilation + 1; }
  // The first input position of an output's window. It is negative inside the padding.
  constexpr int64_t start(int64_t output) const { return output * stride - pad_before; }
};

// The number of places that the window takes along `extent` inputs. Fails if the window is malformed or does
// not fit.
Dim window_positions(const Window& window, Dim extent);
inline int64_t window_positions(const Window& window, int64_t extent) {
  return window_positions(window, Dim(extent)).pinned();
}

// XNNPACK's float arithmetic, or CMSIS-NN's fixed point.
enum class Rounding : int64_t { half_even, q31 };

// For `Op::describe`. The text of bounds starts with a space, and is empty if there are none.
std::string to_string(const Bounds& bounds);
std::string to_string(const Window& rows, const Window& columns);

}  // namespace sprat

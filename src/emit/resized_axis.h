// What a writer asks of a resize, to find an operator that picks the same pixels.
#pragma once

#include <bit>
#include <cmath>

#include "emit/valuation.h"
#include "ops/ops.h"

namespace sprat::emit {

// Axis 1 or 2 of a resize node.
struct ResizedAxis {
  ResizedAxis(Value node, int axis)
      : attrs(node.attrs<ResizeAttrs>()),
        from(node.input(0).dims()[axis]),
        to(node.dims()[axis]),
        step((axis == 1 ? attrs.row_step : attrs.column_step).f32()) {}

  bool is_open() const { return from.is_open() || to.is_open(); }
  bool aligns_corners() const { return attrs.coordinates == Coordinates::align_corners; }

  // How many times as long the result always is, or 0.
  int64_t multiple() const {
    const std::optional<Dim> ratio = exact_quotient(to, from);
    return ratio && !ratio->is_open() ? ratio->hint() : 0;
  }

  bool steps_by_ratio_of_sizes() const {
    if (aligns_corners()) return true;
    if (is_open()) return step == 0 || (multiple() > 0 && step == 1 / static_cast<float>(multiple()));
    return step == static_cast<float>(from.hint()) / static_cast<float>(to.hint());
  }

  // The factor that gives both the step and the size, if there is one.
  std::optional<float> factor() const {
    if (aligns_corners()) return {};
    if (is_open()) {
      if (multiple() > 0 && steps_by_ratio_of_sizes()) return static_cast<float>(multiple());
      const bool halves =
          step >= 2 && step == std::floor(step) && std::has_single_bit(static_cast<uint64_t>(step));
      return halves && same(to, from / static_cast<int64_t>(step)) ? std::optional(1 / step) : std::nullopt;
    }
    const auto inputs = static_cast<double>(from.hint());
    const auto outputs = static_cast<double>(to.hint());
    auto nearest = static_cast<float>(1 / double{step});
    // A factor such as 1.4 is just under itself as a float, and would lose a row.
    if (inputs * nearest < outputs && !steps_by_ratio_of_sizes())
      nearest = std::nextafter(nearest, HUGE_VALF);
    // Some runtimes multiply in float, and some in double.
    const double exact = inputs * nearest;
    const bool gives_size = std::floor(exact) == outputs && std::floor(static_cast<float>(exact)) == outputs;
    return gives_size ? std::optional(nearest) : std::nullopt;
  }

  // Whether each pixel just becomes a run of them, which all runtimes agree on.
  bool repeats_pixels() const {
    const int64_t times = multiple();
    if (aligns_corners() || times == 0 || !steps_by_ratio_of_sizes()) return false;
    if (is_open()) return std::has_single_bit(static_cast<uint64_t>(times));
    for (int64_t i = 0; i < to.hint(); ++i) {
      if (resize_tap(attrs, step, i, from.hint()).first != i / times) return false;
    }
    return true;
  }

  ResizeAttrs attrs;
  Dim from;
  Dim to;
  float step;
};

}  // namespace sprat::emit

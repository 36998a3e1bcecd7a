#include "emit/moves.h"

#include "emit/valuation.h"
#include "ops/elements.h"

namespace sprat::emit {

std::optional<Cut> cut_of(Value node) {
  const Dims& whole = node.input(0).dims();
  Cut cut = {filled_shape(whole.rank(), 0), filled_shape(whole.rank(), 1)};
  if (node.is(ops::slice_op)) return Cut{ops::starts_of(node), cut.steps};
  if (node.rank() != whole.rank() || node.input(0).is_empty()) return {};
  auto [rest, strides] = ops::strides_of(node);
  const Dims dense = dense_strides(whole);
  Dims lasts = whole;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (rest.hint() >= dense[axis].hint()) {
      const bool is_open = rest.is_open() || dense[axis].is_open();
      const std::optional<Dim> start = is_open ? exact_quotient(rest, dense[axis]) : rest / dense[axis];
      if (!start) return {};
      cut.starts[axis] = *start;
      rest -= *start * dense[axis];
    }
    if (!same(node.dims()[axis], 1)) {
      const std::optional<Dim> step = exact_quotient(strides[axis], dense[axis]);
      if (!step || step->is_open() || *step == 0) return {};
      cut.steps[axis] = step->hint();
    }
    lasts[axis] = cut.starts[axis] + (node.dims()[axis] - 1) * cut.steps[axis];
    if (lasts[axis].hint() < 0 || lasts[axis].hint() >= whole[axis].hint()) return {};
  }
  // Only now, since these comparisons record guards.
  for (int axis = 0; axis < whole.rank(); ++axis) {
    for (const Dim position : {cut.starts[axis], lasts[axis]}) {
      if (!same(rest, 0) || position < 0 || position >= whole[axis]) return {};
    }
  }
  return cut;
}

Dims without_repeats(Value strided) {
  const Dims strides = ops::strides_of(strided).strides;
  Dims shape = strided.dims();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (same(strides[axis], 0)) shape[axis] = 1;
  }
  return shape;
}

std::optional<Dims> repeated_shape(Value strided) {
  const Dims shape = without_repeats(strided);
  const bool repeats = same(shape.elements(), strided.input(0).elements()) &&
                       same(ops::strides_of(strided).strides, broadcast_strides(shape));
  return repeats ? std::optional(shape) : std::nullopt;
}

}  // namespace sprat::emit

#include "emit/firmware/plan/task.h"

#include "ops/codes.h"
#include "ops/layout.h"

namespace sprat::firmware {

Value storage_of(Value value) {
  while (value.is(ops::view_op) && !value.is_constant()) value = value.input(0);
  return value;
}

bool holds_int8_codes(Value value) {
  const Quant& quant = value.quant();
  return value.dtype() == DType::int8 && quant.zero_point >= INT8_MIN && quant.zero_point <= INT8_MAX;
}

Task elementwise_task(Value node, Value input) {
  return {.node = node,
          .input = input,
          .in = Image::of(input.type()),
          .out = Image::of(node.type()),
          .elementwise = input.type().bytes() == node.type().bytes()};
}

Task whole_task(Value node) {
  return {
      .node = node, .out = {.channels = static_cast<int64_t>(node.type().bytes())}, .operands = node->inputs};
}

Task window_task(Value node, const Window& rows) {
  const StagePlan stage = window_stage(node, rows);
  return {.node = node, .input = stage.input, .in = stage.in, .out = stage.out, .window = stage.window};
}

cortex_m::OutputLimits limits_of(const Bounds& bounds, const TensorType& result) {
  if (is_float(result.dtype)) return {.min = bounds.min.f32(), .max = bounds.max.f32()};
  const CodeRange codes = code_bounds(bounds, result);
  const int32_t zero_point = result.quant.zero_point;
  return {zero_point, codes.min - zero_point, codes.max - zero_point};
}

cortex_m::Walk walk_of(const Shape& shape, const Shape& strides, int64_t offset) {
  static_assert(cortex_m::Walk::max_rank >= Shape::max_rank);
  cortex_m::Walk walk = {.rank = 1, .offset = narrow(offset), .sizes = {1}};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    int last = walk.rank - 1;
    if (walk.sizes[last] > 1 && strides[axis] != int64_t{walk.strides[last]} * walk.sizes[last]) {
      last = walk.rank++;
      walk.sizes[last] = 1;
    }
    if (walk.sizes[last] == 1) walk.strides[last] = narrow(strides[axis]);
    walk.sizes[last] *= narrow(shape[axis]);
  }
  return walk;
}

}  // namespace sprat::firmware

// Operators that only move elements.
#include "emit/firmware/plan/task.h"
#include "kernels/cortex_m/layout.h"
#include "ops/layout.h"

namespace sprat::firmware {
namespace {

using namespace cortex_m;

// By the logarithm of the element's size.
constexpr Kernel gather_kernels[] = {
    SPRAT_FIRMWARE_KERNEL("layout.h", gather<uint8_t>), SPRAT_FIRMWARE_KERNEL("layout.h", gather<uint16_t>),
    SPRAT_FIRMWARE_KERNEL("layout.h", gather<uint32_t>), SPRAT_FIRMWARE_KERNEL("layout.h", gather<uint64_t>)};
constexpr Kernel pad_kernels[] = {
    SPRAT_FIRMWARE_KERNEL("layout.h", pad<uint8_t>), SPRAT_FIRMWARE_KERNEL("layout.h", pad<uint16_t>),
    SPRAT_FIRMWARE_KERNEL("layout.h", pad<uint32_t>), SPRAT_FIRMWARE_KERNEL("layout.h", pad<uint64_t>)};

int size_class(Value node) { return std::countr_zero(byte_size(node.dtype())); }

int64_t offset_of(const Shape& position, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < position.rank(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

Task gather_task(Value node, const Shape& strides, int64_t offset) {
  Task task = {.node = node, .out = Image::of(node.type()), .operands = {node.input(0)}};
  task.set_kernel(gather_kernels[size_class(node)],
                  cortex_m::GatherParams{task.out.extent(), walk_of(node.shape(), strides, offset)});
  return task;
}

Task pad_task(Value node) {
  const auto& attrs = node.attrs<PadAttrs>();
  const Shape& inside = node.input(0).shape();
  const Shape strides = dense_strides(node.shape());
  cortex_m::PadParams params = {narrow(inside.elements()), narrow(node.type().elements()),
                                walk_of(inside, strides, offset_of(attrs.before, strides))};
  std::memcpy(params.element, &attrs.element, sizeof params.element);
  Task task = whole_task(node);
  task.set_kernel(pad_kernels[size_class(node)], params);
  return task;
}

Task concat_task(Value node) {
  static_assert(cortex_m::ConcatParams::max_parts >= max_node_inputs);
  cortex_m::ConcatParams params = {narrow(node.shape().product(0, node.attrs<ConcatAttrs>().axis))};
  for (const Value part : node->inputs)
    params.bytes[params.parts++] = static_cast<int32_t>(part.type().bytes()) / params.rounds;
  Task task = whole_task(node);
  task.set_kernel(SPRAT_FIRMWARE_KERNEL("layout.h", concat), params);
  return task;
}

}  // namespace

MaybeTask select_layout(Value node) {
  if (node.dtype() == DType::uint4) return std::nullopt;
  const Shape strides = dense_strides(node.input(0).shape());
  if (node.is(ops::transpose_op))
    return gather_task(node, permuted(strides, node.attrs<TransposeAttrs>().order), 0);
  if (node.is(ops::slice_op))
    return gather_task(node, strides, offset_of(node.attrs<SliceAttrs>().starts, strides));
  if (node.is(ops::strided_op))
    return gather_task(node, node.attrs<StridedAttrs>().strides, node.attrs<StridedAttrs>().offset);
  if (node.is(ops::pad_op)) return pad_task(node);
  if (node.is(ops::concat_op)) return concat_task(node);
  return std::nullopt;
}

}  // namespace sprat::firmware

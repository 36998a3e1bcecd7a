// Transposes, slices, broadcasts, pads, concatenation and gathers. They read their operands whole, so each
// can start a step, and the stages after it find its rows in cache.
#include <algorithm>

#include "kernels/movement_params.h"
#include "ops/index.h"
#include "ops/layout.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

using Dimension = RearrangeParams::Dimension;

StagePlan copying_stage(Value node, int64_t run_bytes) {
  StagePlan stage = {.node = node, .operands = node->inputs, .out = Image::of(node.type())};
  const double cycles_a_byte = 1.0 / 24 + 3 / real(std::max<int64_t>(run_bytes, 8));
  stage.cycles = {.fixed = 150, .per_row = cycles_a_byte * real(stage.out.row_bytes())};
  return stage;
}

RowSize row_size(const StagePlan& stage) { return {stage.out.rows, stage.out.row_bytes()}; }

// For each axis of the result, in elements.
struct Source {
  Shape strides;
  int64_t offset = 0;
  Shape begin;
  Shape sizes;
};

std::optional<Source> source_of(Value node) {
  Source source{dense_strides(node.input(0).shape()), 0, filled_shape(node.rank(), 0), node.shape()};
  if (node.is(ops::transpose_op)) {
    source.strides = permuted(source.strides, node.attrs<TransposeAttrs>().order);
  } else if (node.is(ops::slice_op)) {
    for (int axis = 0; axis < node.rank(); ++axis) {
      source.offset += node.attrs<SliceAttrs>().starts[axis] * source.strides[axis];
    }
  } else if (node.is(ops::strided_op)) {
    source.strides = node.attrs<StridedAttrs>().strides;
    source.offset = node.attrs<StridedAttrs>().offset;
  } else if (node.is(ops::pad_op)) {
    source.begin = node.attrs<PadAttrs>().before;
    source.sizes = node.input(0).shape();
  } else {
    return std::nullopt;
  }
  return source;
}

// Innermost first. An element is the first axis, of `unit` bytes a step.
std::vector<Dimension> merged_axes(const Shape& shape, const Source& source, int64_t element_bytes,
                                   int64_t unit) {
  std::vector<Dimension> axes = {{element_bytes / unit, 0, element_bytes / unit, unit, unit}};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Dimension& inner = axes.back();
    const Dimension outer = {shape[axis], source.begin[axis], source.begin[axis] + source.sizes[axis],
                             source.strides[axis] * element_bytes, inner.stride * inner.size};
    if (inner.size == 1) {
      inner = outer;
    } else if (inner.end - inner.begin == inner.size &&
               outer.source_stride == inner.source_stride * inner.size) {
      inner = {outer.size * inner.size, outer.begin * inner.size, outer.end * inner.size, inner.source_stride,
               inner.stride};
    } else {
      axes.push_back(outer);
    }
  }
  return axes;
}

Candidates select_rearrange(Value node, const Source& source) {
  const auto element_bytes = static_cast<int64_t>(byte_size(node.dtype()));
  const int64_t unit = element_bytes < 4 ? 1 : 4;
  const std::vector<Dimension> axes = merged_axes(node.shape(), source, element_bytes, unit);
  if (axes.size() > RearrangeParams::max_axes) return {};
  const bool turns = axes[0].source_stride != unit;
  StagePlan stage = copying_stage(node, turns ? 32 : axes[0].size * unit);
  RearrangeParams params = {.row = row_size(stage),
                            .element_bytes = unit,
                            .offset = source.offset * element_bytes,
                            .rank = std::ssize(axes)};
  std::ranges::reverse_copy(axes, params.axes);
  if (node.is(ops::pad_op)) {
    params.pads = 1;
    for (int64_t at = 0; at < 8; at += element_bytes) {
      params.filler |= static_cast<uint64_t>(node.attrs<PadAttrs>().element) << (8 * at);
    }
  }
  // A strip should use whole cache lines of the source.
  const auto source_last = std::ranges::find(axes, unit, &Dimension::source_stride);
  if (turns && source_last != axes.end()) {
    const int64_t bytes = source_last->stride * std::min(source_last->size, 64 / unit);
    stage.row_step = std::min(ceil_div(bytes, stage.out.row_bytes()), stage.out.rows);
  }
  stage.set_kernel(KernelId::rearrange, params);
  return {stage};
}

Candidates select_concat(Value node) {
  static_assert(max_node_inputs <= ConcatParams::max_parts);
  const int64_t axis = node.attrs<ConcatAttrs>().axis;
  const auto run_bytes = [&](Value x) {
    return static_cast<int64_t>(byte_size(x.dtype(), x.shape().product(axis, x.rank())));
  };
  StagePlan stage = copying_stage(node, run_bytes(node) / std::ssize(node->inputs));
  ConcatParams params = {row_size(stage), run_bytes(node)};
  std::ranges::transform(node->inputs, params.run_bytes, run_bytes);
  stage.set_kernel(KernelId::concat, params);
  return {stage};
}

Candidates select_gather(Value node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  const Shape& shape = node.input(0).shape();
  const auto slice_bytes =
      static_cast<int64_t>(byte_size(node.dtype(), shape.product(attrs.axis + 1, shape.rank())));
  StagePlan stage = copying_stage(node, slice_bytes);
  stage.operands = {node.input(1)};
  if (node.input(0).is(constant_op)) {
    stage.spare = node.input(0);
  } else {
    stage.operands.push_back(node.input(0));
  }
  stage.set_kernel(
      KernelId::gather,
      GatherParams{row_size(stage), indices_of(node.input(1), shape[attrs.axis], attrs), slice_bytes});
  return {stage};
}

}  // namespace

Indices indices_of(Value indices, int64_t extent, const IndexAttrs& attrs) {
  return {extent, indices.type().elements(), bit_width(indices.dtype()) / 8,
          attrs.wrap_negative != 0 ? 1 : 0};
}

Candidates select_movement(const Request& request) {
  const Value node = request.node;
  if (node.is(ops::concat_op)) return select_concat(node);
  if (node.is(ops::gather_op)) return select_gather(node);
  const std::optional<Source> source = source_of(node);
  return source ? select_rearrange(node, *source) : Candidates{};
}

}  // namespace sprat

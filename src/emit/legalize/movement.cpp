// Nodes that move elements, from simpler ones, and any node with fewer axes.
#include "emit/legalize/steps.h"
#include "emit/moves.h"
#include "ops/sizes.h"

namespace sprat::emit {
namespace {

using namespace lower;

// Runs of neighbouring axes. Axes of size 1 that are in no run are dropped.
struct AxisRuns {
  std::vector<std::vector<int>> runs;

  AxisRuns(int rank, const auto& is_dropped, const auto& joins) {
    for (int axis = 0; axis < rank; ++axis) {
      if (is_dropped(axis)) continue;
      if (runs.empty() || !joins(runs.back().back(), axis)) runs.emplace_back();
      runs.back().push_back(axis);
    }
  }

  bool has_fewer_than(int rank) const { return !runs.empty() && std::ssize(runs) < rank; }

  Dims merged(const Dims& dims) const {
    Dims shape;
    for (const std::vector<int>& run : runs) shape.push_back(dims.product(run.front(), run.back() + 1));
    return shape;
  }

  // For amounts that are 0 along every axis that shares its run.
  Dims firsts(const Dims& amounts) const {
    Dims each;
    for (const std::vector<int>& run : runs) each.push_back(amounts[run.front()]);
    return each;
  }
};

Value merged_transpose_axes(Value node) {
  const Value x = node.input(0);
  const auto is_one = [&](int64_t axis) { return same(x.dims()[axis], 1); };
  std::vector<int64_t> order;
  std::ranges::remove_copy_if(node.attrs<TransposeAttrs>().order, std::back_inserter(order), is_one);
  const auto place = [&](int axis) { return std::ranges::find(order, axis) - order.begin(); };
  const AxisRuns axes(x.rank(), is_one, [&](int a, int b) { return place(b) == place(a) + 1; });
  if (!axes.has_fewer_than(x.rank())) return {};
  Shape moved = identity_order(static_cast<int>(axes.runs.size()));
  std::ranges::sort(moved, {}, [&](int64_t run) { return place(axes.runs[static_cast<size_t>(run)][0]); });
  return ops::reshape(ops::transpose(ops::reshape(x, axes.merged(x.dims())), moved), node.dims());
}

// Elementwise nodes, and those that change some axes and leave the others alone.
Value merged_axes(Value node, size_t count) {
  const std::span data = std::span(node->inputs).first(count);
  const bool is_elementwise = passes::elementwise_operands(node) > 0;
  const auto all = [&](const auto& holds) { return std::ranges::all_of(data, holds); };
  const auto is_whole = [&](Value x, int axis) { return same(x.dims()[axis], node.dims()[axis]); };
  const auto is_dropped = [&](int axis) {
    return same(node.dims()[axis], 1) && all([&](Value x) { return is_whole(x, axis); });
  };
  const AxisRuns axes(node.rank(), is_dropped, [&](int a, int b) {
    return all([&](Value x) {
      return is_elementwise ? is_whole(x, a) == is_whole(x, b) : is_whole(x, a) && is_whole(x, b);
    });
  });
  if (!axes.has_fewer_than(node.rank())) return {};
  std::vector<Value> operands = node->inputs;
  for (Value& x : std::span(operands).first(count)) x = ops::reshape(x, axes.merged(x.dims()));
  const OpenType type = node.open_type().with_shape(axes.merged(node.dims()));
  Value y;
  if (is_elementwise) {
    y = passes::rebuild(node, std::move(operands), type);
  } else if (node.is(ops::slice_op)) {
    y = ops::slice(operands[0], axes.firsts(ops::starts_of(node)), type.shape);
  } else if (node.is(ops::pad_op)) {
    y = ops::padded(operands[0], type,
                    {axes.firsts(ops::padding_of(node).before), ops::padding_of(node).element});
  } else {
    const auto joint =
        std::ranges::find(axes.runs, std::vector{static_cast<int>(node.attrs<ConcatAttrs>().axis)});
    y = ops::concat(operands, joint - axes.runs.begin());
  }
  return ops::reshape(y, node.dims());
}

Value number_for(Graph& graph, Dim size) { return ops::cast(ops::size(graph, size), DType::int32); }

// int32 offset + i * strides[0] + j * strides[1] + ..., as a vector.
Value positions(Graph& graph, const Dims& shape, const Dims& strides, Dim offset) {
  Value at = ops::reshape(number_for(graph, offset), {1});
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const Value steps = ops::iota(graph, DType::int32, shape[axis]) * number_for(graph, strides[axis]);
    at = flattened(with_new_axis(at, 1) + steps);
  }
  return at;
}

Value taken_at(Value x, Value at, const Dims& shape) {
  return ops::reshape(ops::gather(flattened(x), flattened(at), {}), shape);
}

Value composed_strided(Value node) {
  const Value x = node.input(0);
  if (repeated_shape(node)) return {};
  const auto [offset, strides] = ops::strides_of(node);
  if (const Dims once = without_repeats(node); !same(once, node.dims()))
    return ops::broadcast_to(ops::strided(x, once, strides, offset), node.dims());
  return taken_at(x, positions(node.graph(), node.dims(), strides, offset), node.dims());
}

Value composed_concat(Value node) {
  const std::vector<Value>& parts = node->inputs;
  if (parts.size() <= 2) return {};
  const int64_t axis = node.attrs<ConcatAttrs>().axis;
  const auto middle = parts.begin() + std::ssize(parts) / 2;
  return ops::concat({ops::concat({parts.begin(), middle}, axis), ops::concat({middle, parts.end()}, axis)},
                     axis);
}

// The node's indices as int32 or int64, none of which counts from the back.
Value forward_indices(Value node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  const Value indices = node.input(1);
  if (attrs.wrap_negative == 0) return indices;
  const Value extent = size_like(indices, node.input(0).dims()[attrs.axis]);
  return ops::where(ops::binary(Binary::less, indices, 0), indices + extent, indices);
}

// Where each index of a `gather_elements` or a `scatter_elements` points, among all of x's elements.
Value element_positions(Value node) {
  const int64_t axis = node.attrs<IndexAttrs>().axis;
  const Value indices = ops::cast(node.input(1), DType::int32);
  const Dims strides = dense_strides(node.input(0).dims());
  return positions(node.graph(), indices.dims(), with_dim(strides, axis, 0), 0) +
         flattened(indices) * number_for(node.graph(), strides[axis]);
}

// A scatter is a gather from x and the updates, joined. Each place takes the last that names it.
Value scattered(Value x, Value indices, Value updates, int64_t axis) {
  Graph& graph = x.graph();
  const Dim extent = x.dims()[axis];
  const Value own = ops::iota(graph, DType::int32, extent);
  const Value later = ops::iota(graph, DType::int32, indices.elements()) + number_for(graph, extent);
  Value sources;
  if (indices.is_constant() && own.is_constant()) {
    sources = ops::scatter(own, indices, later, {});
  } else {
    const Value names = ops::binary(Binary::equal, with_new_axis(ops::cast(indices, DType::int32), 1), own);
    sources = flattened(ops::reduce(Reduce::max, ops::where(names, with_new_axis(later, 1), own), 0, 1));
  }
  return ops::gather(ops::concat({x, updates}, axis), sources, {.axis = axis});
}

Value composed_indexing(Value node) {
  IndexAttrs attrs = node.attrs<IndexAttrs>();
  const Value x = node.input(0);
  const Value indices = node.input(1);
  if (std::exchange(attrs.wrap_negative, 0) != 0) {
    std::vector<Value> operands = node->inputs;
    operands[1] = forward_indices(node);
    return node.graph().add(*node->op, std::move(operands), node.open_type(), attrs);
  }
  if (node.is(ops::gather_op))
    return indices.rank() == 1 ? Value()
                               : ops::reshape(ops::gather(x, flattened(indices), attrs), node.dims());
  if (node.is(ops::gather_elements_op)) return taken_at(x, element_positions(node), node.dims());
  if (node.is(ops::scatter_elements_op)) {
    // Comparing every index with every element would take too long.
    if (attrs.accumulate != 0 || !indices.is_constant() || !is_fixed(x.dims())) return {};
    const Value updates = ops::slice(node.input(2), filled_shape(x.rank(), 0), indices.dims());
    return ops::reshape(scattered(flattened(x), element_positions(node), flattened(updates), 0), node.dims());
  }
  const Dims spread = with_dim(x.dims(), attrs.axis, indices.elements());
  const Value updates = ops::reshape(node.input(2), spread);
  if (attrs.accumulate == 0) return scattered(x, flattened(indices), updates, attrs.axis);
  return ops::scatter_elements(
      x, ops::broadcast_to(along_axis(flattened(indices), attrs.axis, x.rank()), spread), updates, attrs);
}

}  // namespace

Value with_fewer_axes(Value node) {
  if (node.is(ops::transpose_op)) return merged_transpose_axes(node);
  if (node.is(ops::slice_op) || node.is(ops::pad_op)) return merged_axes(node, 1);
  const size_t count = node.is(ops::concat_op) ? node->inputs.size() : passes::elementwise_operands(node);
  return count > 0 ? merged_axes(node, count) : Value();
}

Value composed_movement(Value node) {
  if (node.is(ops::strided_op)) return composed_strided(node);
  if (node.is(ops::concat_op)) return composed_concat(node);
  const bool has_indices = node.is(ops::gather_op) || node.is(ops::gather_elements_op) ||
                           node.is(ops::scatter_op) || node.is(ops::scatter_elements_op);
  return has_indices ? composed_indexing(node) : Value();
}

}  // namespace sprat::emit

// Operators that make shapes, make tensors from shapes, or move elements to places that shapes decide.
#include <algorithm>

#include "import/lower/indexing.h"
#include "import/lower/movement.h"
#include "import/tflite/operators.h"
#include "ops/elements.h"

namespace sprat::tflite {
namespace {

Value list_of(const NodeView& node, const Dims& sizes) {
  return ops::cast(ops::sizes(node.graph, {sizes.rank()}, {sizes.begin(), sizes.end()}),
                   node.result().dtype());
}

Results shape_of(const NodeView& node) {
  const int rank = node[0].rank() - (node.spec(0).element == Element::complex64 ? 1 : 0);
  return list_of(node, part_of(node[0].dims(), 0, rank));
}

Results rank_of(const NodeView& node) { return node.graph.scalar(int32_t{node[0].rank()}); }
Results broadcast_arguments(const NodeView& node) {
  return list_of(node, broadcast_shapes(node.dims(0), node.dims(1)));
}

// Old files have the shape among the options, where [0] means a scalar.
Results reshape(const NodeView& node) {
  Dims shape;
  if (node.has(1) && node[1].rank() == 1) {
    shape = node.dims(1);
  } else {
    const Numbers<int32_t> given = node.options.numbers<int32_t>(0);
    for (size_t axis = 0; axis < given.size() && (given.size() > 1 || given[0] != 0); ++axis)
      shape.push_back(given[axis]);
  }
  if (Dim* free = std::ranges::find_if(shape, [](Dim size) { return size < 0; }); free != shape.end()) {
    // Where the tensor is empty, the other sizes decide.
    const auto filled = [](const Dims& dims) {
      Dim product = 1;
      for (const Dim size : dims) product *= size == 0 ? 1 : size;
      return product;
    };
    *free = 1;
    *free = node[0].is_empty() && shape.elements() != 0 ? 0 : filled(node[0].dims()) / filled(shape);
  }
  return ops::reshape(node[0], shape);
}

Results squeeze(const NodeView& node) {
  const Value x = node[0];
  const Numbers<int32_t> axes = node.options.numbers<int32_t>(0);
  require(axes.size() <= Shape::max_rank, "it names {} axes", axes.size());
  bool named[Shape::max_rank] = {};
  for (size_t i = 0; i < axes.size(); ++i) named[checked_axis(axes[i], x.rank())] = true;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.size() == 0 ? x.dims()[axis] != 1 : !named[axis]) shape.push_back(x.dims()[axis]);
  }
  return ops::reshape(x, shape);
}

Results expand_dims(const NodeView& node) {
  return with_new_axis(node[0], checked_axis(node.size(1), node[0].rank() + 1));
}

Results transpose(const NodeView& node) {
  Shape order;
  for (const Dim axis : node.dims(1)) order.push_back(checked_axis(axis, node[0].rank()));
  return ops::transpose(node[0], order);
}

// Old uint8 files give each part its own scale.
std::vector<Value> parts_to_join(const NodeView& node) {
  require(!node.inputs.empty(), "it has no inputs");
  const Quant quant = carried_quant(node.result());
  std::vector<Value> parts = node.all();
  for (Value& part : parts) {
    const bool rescales = part.quant() && quant && part.quant() != quant && !node.follows_micro();
    part = rescales ? ops::quantize(ops::dequantize(part), part.dtype(), quant) : ops::retag(part, quant);
  }
  return parts;
}

Results concatenate(const NodeView& node) {
  std::vector<Value> parts = parts_to_join(node);
  for (Value& part : parts) part = ops::with_rank(part, std::max(part.rank(), 1));
  const Value all = ops::concat(parts, checked_axis(node.options.integer(0), parts[0].rank()));
  return holds_codes(all) ? ops::clamp_codes(all, node.activation(1)) : ops::clamp(all, node.activation(1));
}

Results pack(const NodeView& node) {
  const std::vector<Value> parts = parts_to_join(node);
  for (const Value part : parts) require_rank(part, parts[0].rank());
  return stacked(parts, checked_axis(node.options.integer(1), parts[0].rank() + 1));
}

Results unpack(const NodeView& node) {
  const int64_t axis = checked_axis(node.options.integer(1), node[0].rank());
  std::vector<Value> parts = pieces(node[0], axis, std::vector<Dim>(node.operation.outputs.size(), 1));
  for (Value& part : parts) part = without_axis(part, axis);
  return parts;
}

Results split(const NodeView& node) {
  const int64_t axis = checked_axis(node.size(0), node[1].rank());
  const size_t count = std::max<size_t>(node.operation.outputs.size(), 1);
  return pieces(node[1], axis, std::vector<Dim>(count, node[1].dims()[axis] / static_cast<int64_t>(count)));
}

Results split_by_sizes(const NodeView& node) {
  const int64_t axis = checked_axis(node.size(2), node[0].rank());
  std::vector<Dim> sizes = node.sizes(1);
  Dim left = node[0].dims()[axis];
  for (const Dim size : sizes) left -= std::max<Dim>(size, 0);
  for (Dim& size : sizes) size = size < 0 ? left : size;
  return pieces(node[0], axis, sizes);
}

Results slice(const NodeView& node) {
  const Value x = node[0];
  const Dims starts = node.dims(1);
  Dims sizes = node.dims(2);
  require(starts.rank() == x.rank() && sizes.rank() == x.rank(), "starts {} and sizes {} do not fit shape {}",
          starts, sizes, x.dims());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (sizes[axis] < 0) sizes[axis] = x.dims()[axis] - starts[axis];
  }
  return ops::slice(x, starts, sizes);
}

// Python's x[begin:end:step] along one axis.
Value sliced_along(Value x, int64_t axis, std::optional<Dim> begin, std::optional<Dim> end, int64_t step) {
  require(step != 0 && step > INT32_MIN && step <= INT32_MAX, "a slice cannot take steps of {}", step);
  const Dim size = x.dims()[axis];
  const auto bound = [&](Dim at) {
    return step > 0 ? slice_bound(at, size) : std::clamp<Dim>(at < 0 ? at + size : at, -1, size - 1);
  };
  const Dim first = begin ? bound(*begin) : step > 0 ? Dim(0) : size - 1;
  const Dim last = end ? bound(*end) : step > 0 ? size : Dim(-1);
  const Dim count = ceil_div(std::max<Dim>(step > 0 ? last - first : first - last, 0), std::abs(step));
  return ops::slice_axis(x, axis, count == 0 ? Dim(0) : first, count, count == 0 ? 1 : step);
}

// The masks have a bit for each entry: no begin, no end, an ellipsis, a new axis, and a single index.
Results strided_slice(const NodeView& node) {
  Value x = node[0];
  const Dims begins = node.dims(1);
  const Dims ends = node.dims(2);
  const Dims steps = node.dims(3);
  const int count = begins.rank();
  require(ends.rank() == count && steps.rank() == count, "its begins, ends and strides differ in length");
  const auto has = [&](int mask, int entry) { return (node.options.integer(mask) >> entry & 1) != 0; };
  Dims shape;
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    if (has(2, i)) {
      int later = 0;
      for (int j = i + 1; j < count; ++j) later += has(3, j) ? 0 : 1;
      while (axis < x.rank() - later) shape.push_back(x.dims()[axis++]);
      continue;
    }
    if (has(3, i)) {
      shape.push_back(1);
      continue;
    }
    require(axis < x.rank(), "it has more entries than shape {} has axes", node[0].dims());
    if (has(4, i)) {
      const Dim at = has(0, i) ? Dim(0) : begins[i];
      x = ops::slice_axis(x, axis, at < 0 ? at + x.dims()[axis] : at, 1);
    } else {
      const Dim end = node.options.flag(5) ? begins[i] + ends[i] : ends[i];
      x = sliced_along(x, axis, has(0, i) ? std::nullopt : std::optional(begins[i]),
                       has(1, i) ? std::nullopt : std::optional(end), steps[i].pinned());
      shape.push_back(x.dims()[axis]);
    }
    ++axis;
  }
  return ops::reshape(x, joined(shape, part_of(x.dims(), axis, x.rank())));
}

std::pair<Dims, Dims> margins_of(const NodeView& node) {
  const std::vector<Dim> amounts = node.sizes(1);
  require(std::ssize(amounts) == int64_t{2} * node[0].rank(), "shape {} needs two amounts for each axis",
          node[0].dims());
  Dims sides[2];
  for (size_t i = 0; i < amounts.size(); ++i) {
    require(amounts[i] >= 0, "it cannot pad by {}", amounts[i]);
    sides[i % 2].push_back(amounts[i]);
  }
  return {sides[0], sides[1]};
}

Results pad(const NodeView& node) {
  const auto [before, after] = margins_of(node);
  const Value x = ops::retag(node[0], carried_quant(node.result()));
  if (!node.has(2)) return ops::pad(x, before, after);
  require(node[2].elements() == 1 && node[2].dtype() == x.dtype(), "its padding must be one {}", x.dtype());
  const Value plain = ops::retag(x, {});
  if (!node[2].is_constant()) {
    const Value inside = ops::pad(ops::full(node.graph, {DType::boolean, x.dims()}, 1), before, after);
    return ops::where(inside, ops::pad(plain, before, after), ops::reshape(node[2], {}));
  }
  const Value zeros = ops::pad(x, before, after);
  if (zeros == x) return x;
  Padding padding = {before};
  const Bytes element = evaluate(node[2]);
  std::memcpy(&padding.element, element.data(), element.size());
  return ops::padded(x, zeros.open_type(), padding);
}

Results mirror_pad(const NodeView& node) {
  const auto [before, after] = margins_of(node);
  const int64_t skipped = node.options.byte(0) == 0 ? 1 : 0;
  Value x = node[0];
  for (int axis = 0; axis < x.rank(); ++axis) {
    std::vector<Value> parts = {x};
    if (before[axis] > 0)
      parts.insert(parts.begin(), ops::slice_axis(x, axis, before[axis] - 1 + skipped, before[axis], -1));
    if (after[axis] > 0)
      parts.push_back(ops::slice_axis(x, axis, x.dims()[axis] - 1 - skipped, after[axis], -1));
    x = ops::concat(parts, axis);
  }
  return x;
}

Results reverse(const NodeView& node) {
  Value x = node[0];
  for (const int64_t axis : axes_of(node, 1, x.rank())) x = x.is_empty() ? x : reversed_along(x, axis);
  return x;
}

Results tile(const NodeView& node) { return tiled(node[0], node.dims(1)); }
Results broadcast(const NodeView& node) { return ops::broadcast_to(node[0], node.dims(1)); }
Results fill(const NodeView& node) { return ops::broadcast_to(ops::reshape(node[1], {}), node.dims(0)); }
Results zeros_like(const NodeView& node) { return ops::full(node.graph, node[0].open_type(), 0); }

Results range(const NodeView& node) {
  const DType dtype = node[0].dtype();
  const Value start = ops::reshape(node[0], {});
  const Value step = ops::reshape(node[2], {});
  Dim count;
  if (is_float(dtype)) {
    const Value steps =
        ops::unary(Unary::ceil, ops::unary(Unary::abs, (ops::reshape(node[1], {}) - start) / step));
    count = ops::read_sizes(ops::cast(steps, DType::int64))[0];
  } else {
    const int64_t stride = node.size(2).pinned();
    require(stride != 0 && stride != INT64_MIN, "a range cannot take steps of {}", stride);
    const Dim span = node.size(1) - node.size(0);
    count = ceil_div(std::max<Dim>(stride > 0 ? span : -span, 0), std::abs(stride));
  }
  return ops::iota(node.graph, dtype, count) * step + start;
}

template <Distribution Kind>
Results random(const NodeView& node) {
  const auto seed =
      static_cast<int64_t>(node.options.number<uint64_t>(0) * 1'000'003 + node.options.number<uint64_t>(1));
  const RandomSeed named = {
      seed,
      fmt::format("{}/{}", node.frame.index, node.operation.outputs.empty() ? 0 : node.operation.outputs[0])};
  return ops::draw(node.graph, Kind, node.result().dtype(), node.dims(0),
                   seed == 0 ? std::nullopt : std::optional(named));
}

constexpr Operator shape_table[] = {
    {"BROADCAST_ARGS", broadcast_arguments},
    {"BROADCAST_TO", broadcast, Kind::moves},
    {"CONCATENATION", concatenate, Kind::moves},
    {"EXPAND_DIMS", expand_dims, Kind::moves},
    {"FILL", fill},
    {"MIRROR_PAD", mirror_pad},
    {"PACK", pack, Kind::moves},
    {"PAD", pad, Kind::moves},
    {"PADV2", pad, Kind::moves},
    {"RANDOM_STANDARD_NORMAL", random<Distribution::normal>},
    {"RANDOM_UNIFORM", random<Distribution::uniform>},
    {"RANGE", range},
    {"RANK", rank_of},
    {"RESHAPE", reshape, Kind::moves},
    {"REVERSE_V2", reverse, Kind::moves},
    {"SHAPE", shape_of, Kind::complex},
    {"SLICE", slice, Kind::moves},
    {"SPLIT", split, Kind::moves},
    {"SPLIT_V", split_by_sizes, Kind::moves},
    {"SQUEEZE", squeeze, Kind::moves},
    {"STRIDED_SLICE", strided_slice, Kind::moves},
    {"TILE", tile, Kind::moves},
    {"TRANSPOSE", transpose, Kind::moves},
    {"UNPACK", unpack, Kind::moves},
    {"ZEROS_LIKE", zeros_like},
};

}  // namespace

std::span<const Operator> shape_operators() { return shape_table; }

}  // namespace sprat::tflite

// Constants, views, cuts, joins and padding.
#include <algorithm>
#include <cmath>

#include "import/lower/movement.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

Value tensor_in(const NodeView& node, Name name) {
  require(node.attribute(name).tensor != nullptr, "attribute '{}' is no tensor", name);
  return constant_from(node.graph, *node.attribute(name).tensor);
}

Results constant(const NodeView& node) {
  if (node.has_attribute("value_int")) return node.graph.scalar(node.integer("value_int"));
  if (node.has_attribute("value_float"))
    return node.graph.scalar(static_cast<float>(node.real("value_float")));
  if (node.has_attribute("value_ints")) return integer_list(node.graph, node.integers("value_ints"));
  if (!node.has_attribute("value_floats")) return tensor_in(node, "value");
  const std::vector<float>& reals = node.attribute("value_floats").reals;
  return node.graph.constant({std::ssize(reals)}, reals);
}

Results constant_of_shape(const NodeView& node) {
  const Value element = node.has_attribute("value") ? tensor_in(node, "value") : node.graph.scalar(0.0F);
  return ops::broadcast_to(ops::reshape(element, {}), dims_from(node.read_sizes(0)));
}

// In unsigned numbers, since the distance between two int64s may not be one.
Value integer_range(const NodeView& node) {
  const int64_t start = node.read_integer(0);
  const int64_t limit = node.read_integer(1);
  const int64_t step = node.read_integer(2);
  const auto beyond = [](int64_t high, int64_t low) {
    return high > low ? static_cast<uint64_t>(high) - static_cast<uint64_t>(low) : 0;
  };
  const uint64_t distance = step > 0 ? beyond(limit, start) : beyond(start, limit);
  const uint64_t stride = beyond(step, 0) + beyond(0, step);
  const uint64_t count = distance == 0 || stride == 0 ? 0 : (distance - 1) / stride + 1;
  require(step != 0 && count <= uint64_t{max_elements}, "a range cannot go from {} to {} in steps of {}",
          start, limit, step);
  return ops::iota(node.graph, node[0].dtype(), static_cast<int64_t>(count), start, step);
}

// A range that rises between whole numbers, of which one is not constant. None for any other.
Value open_range(const NodeView& node) {
  const auto whole = [&](size_t index) -> std::optional<Dim> {
    if (!is_float(node[index].dtype())) return node.read_size(index);
    if (node[index].is(ops::cast_op) && node[index].input(0).is(ops::sizes_op))
      return node.with({node[index].input(0)}).read_size(0);
    const double real = node.read_real(index);
    return real == std::trunc(real) && std::fabs(real) < 0x1p24 ? std::optional<Dim>(std::llround(real))
                                                                : std::nullopt;
  };
  if (node[0].is_constant() && node[1].is_constant()) return {};
  const std::optional<Dim> start = whole(0);
  const std::optional<Dim> limit = whole(1);
  const std::optional<Dim> step = whole(2);
  if (!start || !limit || !step || *start < 0 || *limit < *start || *limit > max_elements || *step <= 0 ||
      *step > max_elements)
    return {};
  const Value range =
      ops::iota(node.graph, DType::int64, ceil_div(*limit - *start, *step), 0, step->pinned());
  return ops::cast(*start == 0 ? range : range + size_like(range, *start), node[0].dtype());
}

Results range(const NodeView& node) {
  const DType dtype = node[0].dtype();
  if (const Value rising = open_range(node)) return rising;
  if (!is_float(dtype)) return integer_range(node);
  const double start = node.read_real(0);
  const double limit = node.read_real(1);
  const double step = node.read_real(2);
  const double count = std::max(std::ceil((limit - start) / step), 0.0);
  require(step != 0 && count <= max_elements, "a range cannot go from {} to {} in steps of {}", start, limit,
          step);
  return ops::iota(node.graph, dtype, static_cast<int64_t>(count), start, step);
}

// Column minus row, for each element of a matrix.
Value diagonal_numbers(Value x) {
  const Dims matrix = part_of(x.dims(), x.rank() - 2, x.rank());
  return ops::iota(x.graph(), DType::int64, matrix[1]) -
         with_new_axis(ops::iota(x.graph(), DType::int64, matrix[0]), 1);
}

Results eye_like(const NodeView& node) {
  const Value ones =
      ops::binary(Binary::equal, diagonal_numbers(node[0]), node.graph.scalar(node.integer("k", 0)));
  return ops::cast(ones, node.dtype("dtype", node[0].dtype()));
}

Results trilu(const NodeView& node) {
  const Value x = node[0];
  const Value k = node.has(1) ? ops::reshape(node[1], {}) : node.graph.scalar<int64_t>(0);
  const Binary keeps = node.flag("upper", true) ? Binary::greater_equal : Binary::less_equal;
  return ops::where(ops::binary(keeps, diagonal_numbers(x), k), x, number_like(x, 0));
}

Dim clamped_position(Dim position, Dim size, Dim lowest, Dim highest) {
  // Adding an open size to a number such as INT64_MIN would pin it.
  if (!position.is_open() && position < -max_elements) position = -max_elements - 1;
  return smaller(std::max(position < 0 ? position + size : position, lowest), highest);
}

Results shape(const NodeView& node) {
  const Dims& dims = node.codes(0).dims();
  const int64_t start = clamped_position(node.integer("start", 0), dims.rank(), 0, dims.rank()).pinned();
  const int64_t end =
      clamped_position(node.integer("end", dims.rank()), dims.rank(), start, dims.rank()).pinned();
  return ops::sizes(node.graph, {end - start}, {dims.begin() + start, dims.begin() + end});
}

Results size(const NodeView& node) { return ops::size(node.graph, node.codes(0).elements()); }
Results identity(const NodeView& node) { return Results(Item::List{node.item(0)}); }

Results reshape(const NodeView& node) {
  const Value x = node.codes(0);
  Dims shape = dims_from(node.read_sizes(1));
  for (int axis = 0; axis < shape.rank() && !node.flag("allowzero"); ++axis) {
    const bool is_own = axis < x.rank() && shape[axis].identity() == x.dims()[axis].identity();
    if (!is_own && shape[axis] == 0) shape[axis] = part_of(x.dims(), axis, axis + 1)[0];
  }
  return ops::reshape(x, inferred_shape(shape, x.dims()));
}

Results flatten(const NodeView& node) {
  const Value x = node.codes(0);
  const int64_t given = node.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : NodeView::checked_axis(given, x.rank());
  return ops::reshape(x, {x.dims().product(0, axis), x.dims().product(axis, x.rank())});
}

Results squeeze(const NodeView& node) {
  const Value x = node.codes(0);
  const Shape axes = axes_from(node.integers_from("axes", 1), x.rank());
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool named = std::ranges::count(axes, axis) > 0;
    require(!named || x.dims()[axis] == 1, "axis {} of shape {} cannot be squeezed", axis, x.dims());
    if (!named && (axes.rank() > 0 || x.dims()[axis] != 1)) shape.push_back(x.dims()[axis]);
  }
  return ops::reshape(x, shape);
}

Results unsqueeze(const NodeView& node) {
  const Value x = node.codes(0);
  const std::vector<int64_t> given = node.integers_from("axes", 1);
  Shape axes = axes_from(given, x.rank() + shape_from(given).rank());
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  Dims shape = x.dims();
  for (const int64_t axis : axes) shape = spliced(shape, axis, axis, {1});
  return ops::reshape(x, shape);
}

Results transpose(const NodeView& node) {
  const Value x = node.codes(0);
  Shape order = identity_order(x.rank());
  std::ranges::reverse(order);
  if (node.has_attribute("perm")) order = axes_from(node.integers("perm"), x.rank());
  return x.dtype() == DType::uint4 || is_int4(x) ? transposed_nibbles(x, order) : ops::transpose(x, order);
}

Results expand(const NodeView& node) {
  const Value x = node.codes(0);
  return ops::broadcast_to(x, broadcast_shapes(x.dims(), dims_from(node.read_sizes(1))));
}

Results tile(const NodeView& node) {
  const std::vector<Dim> times = node.read_sizes(1);
  require(std::ssize(times) == node[0].rank(), "{} repeats do not fit shape {}", times.size(),
          node[0].dims());
  return tiled(node.codes(0), dims_from(times));
}

Results concat(const NodeView& node) {
  std::vector<Value> parts = node.tensors();
  const int64_t axis = NodeView::checked_axis(node.integer("axis"), parts[0].rank());
  const auto shares_quant = [&](const Item& part) { return part.tensor().quant() == node.codes(0).quant(); };
  if (std::ranges::all_of(node.inputs, shares_quant))
    std::ranges::transform(node.inputs, parts.begin(), &Item::tensor);
  return ops::concat(parts, axis);
}

Results split(const NodeView& node) {
  const Value x = node.codes(0);
  const int64_t axis = node.axis(x, 0);
  const Dim total = x.dims()[axis];
  std::vector<Dim> sizes = node.sizes_from("split", 1);
  const auto count = static_cast<int64_t>(node.output_count);
  if (sizes.empty()) {
    const int64_t pieces = node.integer("num_outputs", count);
    require(pieces >= std::max<int64_t>(count, 1) && pieces <= max_elements,
            "{} pieces do not fit {} outputs", pieces, count);
    const Dim size = ceil_div(total, pieces);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<Dim>(total - i * size, 0, size));
    if (pieces > count) sizes.push_back(std::max<Dim>(total - count * size, 0));
  }
  const std::vector<Value> parts = pieces(x, axis, sizes);
  return Results(Item::List(parts.begin(), parts.end()));
}

// The axes that a list of `count` applies to.
Shape named_axes(const NodeView& node, size_t input, size_t count) {
  const std::vector<int64_t> given = node.integers_from("axes", input);
  const int rank = node.codes(0).rank();
  const Shape axes =
      given.empty() ? part_of(identity_order(rank), 0, static_cast<int64_t>(count)) : axes_from(given, rank);
  require(static_cast<size_t>(axes.rank()) == count, "{} axes do not fit a list of {}", axes.rank(), count);
  return axes;
}

Results slice(const NodeView& node) {
  Value x = node.codes(0);
  const std::vector<Dim> starts = node.sizes_from("starts", 1);
  const std::vector<Dim> ends = node.sizes_from("ends", 2);
  const Shape axes = named_axes(node, 3, starts.size());
  const std::vector<int64_t> steps =
      node.has(4) ? node.read_integers(4) : std::vector<int64_t>(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size() && std::ranges::count(steps, 0) == 0,
          "a slice needs an end and a step that is not 0 for each start");
  for (int i = 0; i < axes.rank(); ++i) {
    const Dim size = x.dims()[axes[i]];
    const int64_t step = std::clamp(steps[i], -max_elements, max_elements);
    const Dim highest = step > 0 ? size : size - 1;
    const Dim start = clamped_position(starts[i], size, 0, highest);
    const Dim end = clamped_position(ends[i], size, step > 0 ? 0 : -1, highest);
    const Dim span = std::max<Dim>(step > 0 ? end - start : start - end, 0);
    x = ops::slice_axis(x, axes[i], start, ceil_div(span, std::abs(step)), step);
  }
  return x;
}

enum class PadMode : size_t { constant, reflect, edge, wrap };

// Padding with the tensor's own elements is a gather of positions that are folded back inside.
Value pad_with_own(Value x, int64_t axis, Dim before, Dim after, PadMode mode) {
  const Dim size = x.dims()[axis];
  require(size > 0, "axis {} of shape {} has nothing to pad with", axis, x.dims());
  Value at = ops::iota(x.graph(), DType::int64, before + size + after);
  at = at - size_like(at, before);
  const Value last = size_like(at, size - 1);
  if (mode == PadMode::wrap) {
    at = ops::binary(Binary::remainder, at, last + 1);
  } else if (mode == PadMode::reflect && size > 1) {
    at = last - ops::unary(Unary::abs, ops::binary(Binary::remainder, at, last * 2) - last);
  }
  return ops::gather(x, ops::binary(Binary::minimum, ops::clamp(at, {.min = 0}), last), {.axis = axis});
}

Results pad(const NodeView& node) {
  Value x = node[0];
  const std::vector<Dim> amounts = node.sizes_from("pads", 1);
  const Shape axes = named_axes(node, 3, amounts.size() / 2);
  require(amounts.size() % 2 == 0 && (node.has(3) || axes.rank() == x.rank()),
          "{} amounts of padding do not fit shape {}", amounts.size(), x.dims());
  Dims before = filled_shape(x.rank(), 0);
  Dims after = before;
  for (int i = 0; i < axes.rank(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[i + axes.rank()];
  }
  const auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  if (mode == PadMode::constant) {
    if (!node.has(2) || node[2].is_empty()) return ops::pad(x, before, after, node.real("value", 0));
    if (node[2].is_constant()) return ops::pad(x, before, after, node.read_scalar(2));
    const Value inside = ops::pad(ops::full(node.graph, {DType::boolean, x.dims()}, 1), before, after);
    return ops::where(inside, ops::pad(x, before, after), ops::reshape(node[2], {}));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto cut = [&](Dim amount) {
      return with_dim(filled_shape(x.rank(), 0), axis, std::min<Dim>(amount, 0));
    };
    x = ops::pad(x, cut(before[axis]), cut(after[axis]));
    if (before[axis] > 0 || after[axis] > 0)
      x = pad_with_own(x, axis, std::max<Dim>(before[axis], 0), std::max<Dim>(after[axis], 0), mode);
  }
  return x;
}

Results center_crop_pad(const NodeView& node) {
  const Value x = node[0];
  const Shape sizes = shape_from(node.read_integers(1));
  checked_elements(sizes);
  const Shape axes = named_axes(node, 2, static_cast<size_t>(sizes.rank()));
  Shape before = filled_shape(x.rank(), 0);
  Shape after = before;
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t growth = sizes[i] - x.shape()[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return ops::pad(x, before, after);
}

// Mode CRD is PyTorch's pixel shuffle, whose channels run slowest. In DCR they run fastest.
template <bool ToDepth>
Results shuffle_blocks(const NodeView& node) {
  const Value x = node.codes(0);
  const int64_t block = node.integer("blocksize");
  require(x.rank() == 4, "shape {} is not a batch of images", x.dims());
  const Value crd = shuffle_pixels(x, block, ToDepth);
  if (node.choice("mode", {"DCR", "CRD"}) == 1) return crd;
  const Dims& deep = (ToDepth ? crd : x).dims();
  const Dims& wide = (ToDepth ? x : crd).dims();
  const Value moved =
      ToDepth ? ops::transpose(ops::reshape(x, {wide[0], wide[1], deep[2], block, deep[3], block}),
                               {0, 3, 5, 1, 2, 4})
              : ops::transpose(ops::reshape(x, {deep[0], block, block, wide[1], deep[2], deep[3]}),
                               {0, 3, 4, 1, 5, 2});
  return ops::reshape(moved, crd.dims());
}

constexpr Operator shape_table[] = {
    {"CenterCropPad", center_crop_pad, 2, "axes"},
    {"Concat", concat, any_number, "axis"},
    {"Constant", constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 1, "value"},
    {"DepthToSpace", shuffle_blocks<false>, 1, "blocksize mode"},
    {"Expand", expand, 2},
    {"EyeLike", eye_like, 1, "dtype k"},
    {"Flatten", flatten, 1, "axis"},
    {"Identity", identity},
    {"Pad", pad, 4, "mode pads value"},
    {"Range", range, 3, "stash_type"},
    {"Reshape", reshape, 2, "allowzero"},
    {"Shape", shape, 1, "end start"},
    {"Size", size},
    {"Slice", slice, 5, "axes ends starts"},
    {"SpaceToDepth", shuffle_blocks<true>, 1, "blocksize mode"},
    {"Split", split, 2, "axis num_outputs split"},
    {"Squeeze", squeeze, 2, "axes"},
    {"Tile", tile, 2},
    {"Transpose", transpose, 1, "perm"},
    {"Trilu", trilu, 2, "upper"},
    {"Unsqueeze", unsqueeze, 2, "axes"},
};

}  // namespace

std::span<const Operator> shape_operators() { return shape_table; }

}  // namespace sprat::onnx

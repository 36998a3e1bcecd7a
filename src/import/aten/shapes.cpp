// Views, cuts, joins and padding.
#include <algorithm>

#include "import/aten/compose.h"
#include "import/lower/movement.h"

namespace sprat::aten {
namespace {

Item view(Arguments& args) {
  const Value x = args.tensor(0);
  return ops::reshape(x, inferred_shape(args.dims(1), x.dims()));
}

Item permute(Arguments& args) {
  const Value x = args.tensor(0);
  Shape order = args.shape(1);
  for (int64_t& axis : order) axis = wrap_axis(axis, x.rank());
  return ops::transpose(x, order);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  Shape order = identity_order(x.rank());
  std::swap(order[wrap_axis(a, x.rank())], order[wrap_axis(b, x.rank())]);
  return ops::transpose(x, order);
}

Item transpose(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t first = args.integer(1);
  return swap_axes(x, first, args.integer(2));
}

Item t(Arguments& args) { return swap_axes(args.tensor(0), 0, -1); }

Item squeeze(Arguments& args) {
  const Value x = args.tensor(0);
  Shape named = filled_shape(Shape::max_rank, 0);
  for (const int64_t axis : args.integers(1)) named[wrap_axis(axis, x.rank())] = 1;
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (named[axis] == 0 || x.dims()[axis] != 1) shape.push_back(x.dims()[axis]);
  }
  return ops::reshape(x, shape);
}

Item unsqueeze(Arguments& args) {
  const Value x = args.tensor(0);
  return with_new_axis(x, wrap_axis(args.integer(1), x.rank() + 1));
}

Item expand(Arguments& args) {
  const Value x = args.tensor(0);
  Dims shape = args.dims(1);
  for (int axis = 0, own = x.rank() - shape.rank(); axis < shape.rank(); ++axis, ++own) {
    if (shape[axis] == -1 && own >= 0) shape[axis] = x.dims()[own];
  }
  return ops::broadcast_to(x, shape);
}

Item repeat(Arguments& args) {
  const Dims times = args.dims(1);
  return tiled(args.tensor(0), times);
}

Item as_strided(Arguments& args) {
  const Value x = args.tensor(0);
  const Dims shape = args.dims(1);
  const Dims strides = args.dims(2);
  // The strides count in memory.
  return ops::strided(args.first_is_channels_last ? channels_last(x) : x, shape, strides, args.dim(3, 0));
}

Item diagonal(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t offset = std::clamp(args.integer(1, 0), -max_elements, max_elements);
  const int64_t rows = args.axis(2, x);
  const int64_t columns = wrap_axis(args.integer(3, 1), x.rank());
  require(rows != columns, "a diagonal needs two axes");
  const Shape own = dense_strides(x.shape());
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == rows || axis == columns) continue;
    shape.push_back(x.shape()[axis]);
    strides.push_back(own[axis]);
  }
  const int64_t down = std::max<int64_t>(-offset, 0);
  const int64_t across = std::max<int64_t>(offset, 0);
  shape.push_back(std::max<int64_t>(std::min(x.shape()[rows] - down, x.shape()[columns] - across), 0));
  strides.push_back(own[rows] + own[columns]);
  return ops::strided(x, shape, strides, down * own[rows] + across * own[columns]);
}

Item unfold(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(1, x);
  const int64_t size = args.integer(2);
  const int64_t step = args.integer(3);
  if (x.rank() == 0) return ops::slice_axis(flattened(x), 0, 0, size);
  require(step > 0 && size >= 0 && size <= x.shape()[axis],
          "windows of {}, {} apart, do not fit axis {} of shape {}", size, step, axis, x.shape());
  const Shape own = dense_strides(x.shape());
  return ops::strided(x, joined(with_dim(x.shape(), axis, (x.shape()[axis] - size) / step + 1), {size}),
                      joined(with_dim(own, axis, checked_mul(own[axis], step)), {own[axis]}));
}

Item flip(Arguments& args) {
  Value x = args.tensor(0);
  for (const int64_t named : args.integers(1)) {
    const int64_t axis = wrap_axis(named, x.rank());
    if (x.rank() != 0) x = reversed_along(x, axis);
  }
  return x;
}

Value rotated(Value x, int64_t axis, int64_t shift) {
  const int64_t size = x.shape()[axis];
  if (size == 0) return x;
  const int64_t moved = (shift % size + size) % size;
  return ops::concat(
      {ops::slice_axis(x, axis, size - moved, moved), ops::slice_axis(x, axis, 0, size - moved)}, axis);
}

Item roll(Arguments& args) {
  Value x = args.tensor(0);
  const std::vector<int64_t> shifts = args.integers(1);
  const std::vector<int64_t> axes = args.integers(2);
  require(shifts.size() == std::max<size_t>(axes.size(), 1), "{} shifts do not fit {} axes", shifts.size(),
          axes.size());
  if (axes.empty()) return ops::reshape(rotated(flattened(x), 0, shifts[0]), x.dims());
  for (size_t i = 0; i < axes.size(); ++i) x = rotated(x, wrap_axis(axes[i], x.rank()), shifts[i]);
  return x;
}

Item tril(Arguments& args) {
  const Value x = args.tensor(0);
  const Dims matrix = part_of(x.dims(), x.rank() - 2, x.rank());
  const Value last_kept = ops::iota(args.graph, DType::int64, matrix[0],
                                    std::clamp(args.integer(1, 0), -max_elements, max_elements));
  const Value columns = ops::iota(args.graph, DType::int64, matrix[1]);
  const Value kept = ops::binary(Binary::less_equal, columns, with_new_axis(last_kept, 1));
  return ops::where(kept, x, number_like(x, 0));
}

// Pieces of `size`, and a smaller one for the rest.
Item::List equal_pieces(Value x, int64_t axis, Dim size) {
  const Dim total = x.dims()[axis];
  require(size > 0 || total == 0, "axis {} of shape {} cannot be cut into pieces of {}", axis, x.dims(),
          size);
  Item::List parts;
  for (Dim left = total; left > 0; left -= size) {
    parts.emplace_back(ops::slice_axis(x, axis, total - left, std::min(size, left)));
  }
  return parts;
}

Item split(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(2, x);
  if (args[1].is_list()) {
    const std::vector<Value> parts = pieces(x, axis, args.sizes(1));
    return Item::List(parts.begin(), parts.end());
  }
  return x.dims()[axis] == 0 ? Item::List{x} : equal_pieces(x, axis, args.dim(1));
}

Item unbind(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(1, x);
  Item::List parts = equal_pieces(x, axis, 1);
  for (Item& part : parts) part = without_axis(part.tensor(), axis);
  return parts;
}

std::vector<Value> promoted(const Item& list) {
  DType common = DType::boolean;
  for (const Item& part : list.list()) common = promote(common, part.tensor().dtype());
  std::vector<Value> parts;
  for (const Item& part : list.list()) parts.push_back(ops::cast(part.tensor(), common));
  require(!parts.empty(), "there is nothing to join");
  return parts;
}

// An empty vector may be joined to a tensor of any shape.
Item cat(Arguments& args) {
  std::vector<Value> parts = promoted(args[0]);
  const Value first = parts[0];
  std::erase_if(parts, [](Value part) { return part.dims() == Shape{0}; });
  return parts.empty() ? first : ops::concat(parts, args.axis(1, parts[0]));
}

Item stack(Arguments& args) {
  std::vector<Value> parts = promoted(args[0]);
  const int64_t axis = wrap_axis(args.integer(1, 0), parts[0].rank() + 1);
  for (Value& part : parts) part = with_new_axis(part, axis);
  return ops::concat(parts, axis);
}

// PyTorch lists the amounts in pairs, from the last axis backwards.
std::pair<Dims, Dims> padding_of(const Arguments& args, Value x) {
  const std::vector<Dim> amounts = args.sizes(1);
  require(amounts.size() % 2 == 0 && std::ssize(amounts) / 2 <= x.rank(),
          "{} amounts of padding do not fit shape {}", amounts.size(), x.dims());
  Dims before = filled_shape(x.rank(), 0);
  Dims after = before;
  for (size_t i = 0; i < amounts.size(); ++i) {
    (i % 2 == 0 ? before : after)[x.rank() - 1 - static_cast<int64_t>(i / 2)] = amounts[i];
  }
  return {before, after};
}

Item constant_pad(Arguments& args) {
  const Value x = args.tensor(0);
  const auto [before, after] = padding_of(args, x);
  return ops::pad(x, before, after, args.has(2) ? args[2].scalar() : Scalar(0));
}

template <bool Reflect>
Item edge_pad(Arguments& args) {
  Value x = args.tensor(0);
  auto [before, after] = padding_of(args, x);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dim last = x.dims()[axis] - 1;
    const auto side = [&](Dim amount, Dim mirrored_from, Dim edge) {
      if (amount <= 0) return ops::slice_axis(x, axis, 0, 0);
      if (Reflect) return ops::slice_axis(x, axis, mirrored_from, amount, -1);
      return ops::broadcast_to(ops::slice_axis(x, axis, edge, 1), with_dim(x.dims(), axis, amount));
    };
    if (before[axis] > 0 || after[axis] > 0) {
      x = ops::concat({side(before[axis], before[axis], 0), x, side(after[axis], last - 1, last)}, axis);
    }
    before[axis] = std::min<Dim>(before[axis], 0);
    after[axis] = std::min<Dim>(after[axis], 0);
  }
  // What is left is negative, and cuts.
  return ops::pad(x, before, after);
}

constexpr Operator shape_table[] = {
    {"aten::as_strided_copy", "out", as_strided},
    {"aten::cat", "out", cat},
    {"aten::constant_pad_nd", "out", constant_pad},
    {"aten::diagonal_copy", "out", diagonal},
    {"aten::expand_copy", "out", expand},
    {"aten::flip", "out", flip},
    {"aten::permute_copy", "out", permute},
    {"aten::reflection_pad1d", "out", edge_pad<true>},
    {"aten::reflection_pad2d", "out", edge_pad<true>},
    {"aten::reflection_pad3d", "out", edge_pad<true>},
    {"aten::repeat", "out", repeat},
    {"aten::replication_pad1d", "out", edge_pad<false>},
    {"aten::replication_pad2d", "out", edge_pad<false>},
    {"aten::replication_pad3d", "out", edge_pad<false>},
    {"aten::roll", "out", roll},
    {"aten::split_copy", "Tensor_out", split},
    {"aten::split_with_sizes_copy", "out", split},
    {"aten::squeeze_copy", "dim_out dims_out", squeeze},
    {"aten::stack", "out", stack},
    {"aten::t_copy", "out", t},
    {"aten::transpose_copy", "int_out", transpose},
    {"aten::tril", "out", tril},
    {"aten::unbind_copy", "int_out", unbind},
    {"aten::unfold_copy", "out", unfold},
    {"aten::unsqueeze_copy", "out", unsqueeze},
    {"aten::view_copy", "out", view},
    {"executorch_prim::et_view", "default", view, Returns::directly},
};

}  // namespace

std::span<const Operator> shape_operators() { return shape_table; }

}  // namespace sprat::aten

// Reading and writing parts of a tensor. Positions that come from data stay run-time values, so that one plan
// serves them all; only a size that comes from data is read while tracing.
#include <algorithm>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

// Evenly spaced positions along one axis.
struct Range {
  int64_t axis = 0;
  Item start;
  Dim count = 0;
  int64_t step = 1;

  Value positions(Graph& graph) const {
    const Value steps = ops::iota(graph, DType::int64, count, 0, step);
    return steps + start.as_tensor(graph, DType::int64);
  }
};

Value read_range(Value x, const Range& range) {
  if (range.start.symbol() == nullptr)
    return ops::slice_axis(x, range.axis, range.start.size(), range.count, range.step);
  return ops::gather(x, range.positions(x.graph()), {.axis = range.axis, .wrap_negative = 1});
}

Value write_range(Value x, const Range& range, Value source) {
  const int64_t axis = range.axis;
  const Value part = ops::reshape(ops::cast(source, x.dtype()), with_dim(x.dims(), axis, range.count));
  if (range.start.symbol() != nullptr || range.step != 1) {
    return ops::scatter(x, range.positions(x.graph()), part, {.axis = axis, .wrap_negative = 1});
  }
  const Dim start = range.start.size();
  const Dim end = start + range.count;
  return ops::concat(
      {ops::slice_axis(x, axis, 0, start), part, ops::slice_axis(x, axis, end, x.dims()[axis] - end)}, axis);
}

// (dim, start, end, step) from argument `first` on, by Python's rules.
Range slice_range(const Arguments& args, size_t first, Value x) {
  const int64_t axis = args.axis(first, x);
  const int64_t step = args.integer(first + 3, 1);
  require(step > 0, "a slice has step {}", step);
  const auto count = [step](Dim length) { return length <= 0 ? 0 : (length - 1) / step + 1; };
  const Item from = args[first + 1];
  const Item to = args[first + 2];
  if (from.symbol() != nullptr && to.symbol() != nullptr && from.symbol()->value == to.symbol()->value) {
    return {axis, from, count(checked_add(to.symbol()->offset, checked_mul(from.symbol()->offset, -1))),
            step};
  }
  const Dim size = x.dims()[axis];
  const auto inside = [size](Dim at) { return std::clamp<Dim>(at < 0 ? at + size : at, 0, size); };
  const Dim start = inside(args.dim(first + 1, 0));
  return {axis, start, count(inside(args.dim(first + 2, size)) - start), step};
}

// `count` positions from argument `first + 1`, along the axis in argument `first`.
Range counted_range(const Arguments& args, size_t first, Value x, Dim count) {
  const int64_t axis = args.axis(first, x);
  if (args[first + 1].symbol() != nullptr) return {axis, args[first + 1], count};
  const Dim size = x.dims()[axis];
  const Dim start = args.dim(first + 1);
  require(start >= -size && start <= size, "position {} lies outside axis {} of shape {}", start, axis,
          x.dims());
  return {axis, start < 0 ? start + size : start, count};
}

Item slice(Arguments& args) {
  const Value x = args.tensor(0);
  return read_range(x, slice_range(args, 1, x));
}

Item narrow(Arguments& args) {
  const Value x = args.tensor(0);
  return read_range(x, counted_range(args, 1, x, args.dim(3)));
}

Item select(Arguments& args) {
  const Value x = args.tensor(0);
  const Range range = counted_range(args, 1, x, 1);
  return without_axis(read_range(x, range), range.axis);
}

Item slice_scatter(Arguments& args) {
  const Value x = args.tensor(0);
  const Range range = slice_range(args, 2, x);
  return write_range(x, range, args.tensor(1));
}

Item select_scatter(Arguments& args) {
  const Value x = args.tensor(0);
  const Range range = counted_range(args, 2, x, 1);
  return write_range(x, range, args.tensor(1));
}

Value at_least_vector(Value x) { return ops::with_rank(x, std::max(x.rank(), 1)); }

Item index_select(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(1, x);
  const Value found = ops::gather(at_least_vector(x), flattened(args.tensor(2)), {.axis = axis});
  return x.rank() == 0 ? ops::reshape(found, {}) : found;
}

Item gather(Arguments& args) {
  const Value x = args.tensor(0);
  const Value index = args.tensor(2);
  if (index.is_empty()) return ops::full(args.graph, x.open_type().with_shape(index.dims()), 0);
  return ops::reshape(
      ops::gather_elements(at_least_vector(x), at_least_vector(index), {.axis = args.axis(1, x)}),
      index.dims());
}

template <bool Accumulate>
Item scatter(Arguments& args) {
  const Value x = args.tensor(0);
  const Value index = at_least_vector(args.tensor(2));
  if (index.is_empty()) return x;
  Value updates = args[3].as_tensor(args.graph, x.dtype());
  if (updates.rank() == 0) updates = ops::broadcast_to(updates, index.dims());
  const IndexAttrs attrs = {.axis = args.axis(1, x), .accumulate = Accumulate};
  return ops::reshape(ops::scatter_elements(at_least_vector(x), index, updates, attrs), x.dims());
}

// The row-major positions of the elements that are not zero.
Value nonzero_positions(Value x) {
  const Value mask = flattened(ops::cast(x, DType::boolean));
  const Value total = ops::reduce_axes(Reduce::sum, ops::cast(mask, DType::int64), {0}, false);
  return ops::argsort(mask, 0, Item(Symbol{total}).size(), true);
}

// For each axis, the coordinates of the elements that are not zero.
std::vector<Value> nonzero_coordinates(Value x) {
  const Value positions = nonzero_positions(x);
  const Dims strides = dense_strides(x.dims());
  std::vector<Value> coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value whole = strides[axis] == 1 ? positions : positions / size_like(positions, strides[axis]);
    coordinates.push_back(
        axis == 0 ? whole : ops::binary(Binary::remainder, whole, size_like(whole, x.dims()[axis])));
  }
  return coordinates;
}

Item nonzero(Arguments& args) {
  const Value x = args.tensor(0);
  if (x.rank() == 0) return ops::full(args.graph, {DType::int64, {nonzero_positions(x).dims()[0], 0}}, 0);
  std::vector<Value> columns = nonzero_coordinates(x);
  for (Value& column : columns) column = with_new_axis(column, 1);
  return ops::concat(columns, 1);
}

Item masked_select(Arguments& args) {
  const Value x = args.tensor(0);
  const Value mask = args.tensor(1);
  const Dims shape = broadcast_shapes(x.dims(), mask.dims());
  const Value positions = nonzero_positions(ops::broadcast_to(mask, shape));
  return ops::gather(flattened(ops::broadcast_to(x, shape)), positions, {});
}

Item masked_scatter(Arguments& args) {
  const Value x = args.tensor(0);
  const Value given = ops::cast(args.tensor(1), DType::boolean);
  const Dims shape = broadcast_shapes(x.dims(), given.dims());
  const Value mask = ops::broadcast_to(given, shape);
  // An element that the mask leaves alone takes position 0, a filler; a source that is too short fails the
  // run.
  const Value source = ops::pad(flattened(args.tensor(2)), {1}, {0});
  const Value positions = ops::cumsum(ops::cast(flattened(mask), DType::int64), 0);
  return ops::where(mask, ops::reshape(ops::gather(source, positions, {}), shape), x);
}

bool is_mask(Value index) { return index.dtype() == DType::boolean || index.dtype() == DType::uint8; }

// NumPy's advanced indexing as one gather or scatter. The indexed axes are merged into one: in their place if
// they are adjacent, and otherwise at the front.
class AdvancedIndex {
 public:
  AdvancedIndex(Value x, const Item::List& indices) {
    Shape axes;
    std::vector<Value> coordinates;
    int axis = 0;
    for (const Item& index : indices) {
      const int covered = !index.is_none() && is_mask(index.tensor()) ? index.tensor().rank() : 1;
      const Dims dims = part_of(x.dims(), axis, axis + covered);
      if (!index.is_none() && is_mask(index.tensor())) {
        require(covered > 0 && index.tensor().dims() == dims, "mask {} does not fit shape {}",
                index.tensor().dims(), x.dims());
        std::ranges::copy(nonzero_coordinates(index.tensor()), std::back_inserter(coordinates));
      } else if (!index.is_none()) {
        coordinates.push_back(index.tensor());
      }
      while (axes.rank() < std::ssize(coordinates)) axes.push_back(axis++);
      if (index.is_none()) ++axis;
    }
    require(!coordinates.empty(), "no axis is indexed");
    arrange(x, axes);
    merge(x, axes, coordinates);
  }

  Value read() const { return ops::gather(merged_, positions_, attrs_); }

  Value written(Value values, bool accumulate) const {
    const Dims shape = spliced(merged_.dims(), attrs_.axis, attrs_.axis + 1, positions_.dims());
    // The values may have more leading axes of size 1.
    const int surplus = std::max(values.rank() - shape.rank(), 0);
    const Value updates =
        ops::broadcast_to(ops::reshape(values, part_of(values.dims(), surplus, values.rank())), shape);
    IndexAttrs attrs = attrs_;
    attrs.accumulate = accumulate ? 1 : 0;
    return ops::transpose(ops::reshape(ops::scatter(merged_, positions_, updates, attrs), arranged_shape_),
                          inverse_order(order_));
  }

 private:
  void arrange(Value x, const Shape& axes) {
    const bool adjacent = axes.back() - axes[0] + 1 == axes.rank();
    attrs_ = {.axis = adjacent ? axes[0] : 0, .wrap_negative = 1};
    order_ = adjacent ? Shape() : axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (adjacent || std::ranges::count(axes, axis) == 0) order_.push_back(axis);
    }
    arranged_shape_ = permuted(x.dims(), order_);
    const int64_t end = attrs_.axis + axes.rank();
    merged_ = ops::reshape(ops::transpose(x, order_), spliced(arranged_shape_, attrs_.axis, end,
                                                              {arranged_shape_.product(attrs_.axis, end)}));
  }

  void merge(Value x, const Shape& axes, const std::vector<Value>& coordinates) {
    if (coordinates.size() == 1) {
      positions_ = coordinates[0];
      return;
    }
    for (int i = 0; i < axes.rank(); ++i) {
      // Looking a coordinate up in 0, 1, 2... wraps it if it is negative, and fails if it is out of range.
      const Dim size = x.dims()[axes[i]];
      const Value checked = ops::gather(ops::iota(x.graph(), DType::int64, size),
                                        coordinates[static_cast<size_t>(i)], {.wrap_negative = 1});
      positions_ = i == 0 ? checked : positions_ * size_like(positions_, size) + checked;
    }
  }

  Shape order_;
  Dims arranged_shape_;
  Value merged_;
  Value positions_;
  IndexAttrs attrs_;
};

Item index(Arguments& args) {
  const Value x = args.tensor(0);
  return AdvancedIndex(x, args[1].list()).read();
}

Item index_put(Arguments& args) {
  const Value x = args.tensor(0);
  const Item::List indices = args[1].list();
  const Value values = ops::cast(args.tensor(2), x.dtype());
  const bool accumulate = args.flag(3);
  // x[mask] = number needs no count of the mask.
  if (indices.size() == 1 && indices[0].is_tensor() && is_mask(indices[0].tensor()) &&
      values.elements() == 1) {
    const Value mask = ops::cast(indices[0].tensor(), DType::boolean);
    const Value number = ops::reshape(values, {});
    const Dims shape = joined(part_of(x.dims(), 0, mask.rank()), filled_shape(x.rank() - mask.rank(), 1));
    return ops::where(ops::reshape(mask, shape), accumulate ? x + number : number, x);
  }
  return AdvancedIndex(x, indices).written(values, accumulate);
}

// Each position i, as many times as `repeats[i]` says.
Item repeat_interleave(Arguments& args) {
  const Value repeats = flattened(ops::cast(args.tensor(0), DType::int64));
  const Dim size =
      args.has(1) ? args.dim(1) : Item(Symbol{ops::reduce_axes(Reduce::sum, repeats, {0}, false)}).size();
  const Value places = ops::iota(args.graph, DType::int64, size);
  return ops::cast(count_below(places, ops::cumsum(repeats, 0), true), args[0].dtype());
}

constexpr Operator indexing_table[] = {
    {"aten::gather", "out", gather},
    {"aten::index", "Tensor_out", index},
    {"aten::index_put", "out", index_put},
    {"aten::index_put_", "", index_put, Returns::in_place},
    {"aten::index_select", "out", index_select},
    {"aten::masked_scatter", "out", masked_scatter},
    {"aten::masked_select", "out", masked_select},
    {"aten::narrow_copy", "out", narrow},
    {"aten::nonzero", "out", nonzero},
    {"aten::repeat_interleave", "Tensor_out", repeat_interleave},
    {"aten::scatter", "src_out value_out", scatter<false>},
    {"aten::scatter_add", "out", scatter<true>},
    {"aten::select_copy", "int_out", select},
    {"aten::select_scatter", "out", select_scatter},
    {"aten::slice_copy", "Tensor_out", slice},
    {"aten::slice_scatter", "out", slice_scatter},
};

}  // namespace

std::span<const Operator> indexing_operators() { return indexing_table; }

}  // namespace sprat::aten

#include "import/lower/indexing.h"

#include <algorithm>

#include "import/lower/compose.h"
#include "ops/nonzero.h"

namespace sprat::lower {
namespace {

// For each axis, the coordinates of the elements that are not zero.
std::vector<Value> nonzero_coordinates(Value x) {
  const Value positions = nonzero_positions(x);
  const Dims strides = dense_strides(x.dims());
  std::vector<Value> coordinates;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value whole =
        surely_equal(strides[axis], 1) ? positions : positions / size_like(positions, strides[axis]);
    coordinates.push_back(
        axis == 0 ? whole : ops::binary(Binary::remainder, whole, size_like(whole, x.dims()[axis])));
  }
  return coordinates;
}

bool is_mask(Value index) { return index.dtype() == DType::boolean || index.dtype() == DType::uint8; }

// NumPy's advanced indexing as one gather or scatter. The indexed axes are merged into one: in their place if
// they are adjacent, and otherwise at the front.
class AdvancedIndex {
 public:
  AdvancedIndex(Value x, const std::vector<Value>& indices) {
    Shape axes;
    std::vector<Value> coordinates;
    int axis = 0;
    for (const Value index : indices) {
      const int covered = index && is_mask(index) ? index.rank() : 1;
      const Dims dims = part_of(x.dims(), axis, axis + covered);
      if (index && is_mask(index)) {
        require(covered > 0 && index.dims() == dims, "mask {} does not fit shape {}", index.dims(), x.dims());
        std::ranges::copy(nonzero_coordinates(index), std::back_inserter(coordinates));
      } else if (index) {
        coordinates.push_back(index);
      }
      while (axes.rank() < std::ssize(coordinates)) axes.push_back(axis++);
      if (!index) ++axis;
    }
    require(!coordinates.empty(), "no axis is indexed");
    arrange(x, axes);
    merge(x, axes, coordinates);
  }

  Value read() const { return ops::gather(merged_, positions_, attrs_); }

  Value written(Value values, bool accumulate, Binary reduction) const {
    const Dims shape = spliced(merged_.dims(), attrs_.axis, attrs_.axis + 1, positions_.dims());
    // The values may have more leading axes of size 1.
    const int surplus = std::max(values.rank() - shape.rank(), 0);
    const Value updates =
        ops::broadcast_to(ops::reshape(values, part_of(values.dims(), surplus, values.rank())), shape);
    IndexAttrs attrs = attrs_;
    attrs.accumulate = accumulate ? 1 : 0;
    attrs.reduction = reduction;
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

}  // namespace

Dim slice_bound(Dim at, Dim size) { return smaller(std::max<Dim>(at < 0 ? at + size : at, 0), size); }

Dim count_of(Value mask) {
  // One mask often selects from several tensors in a row, and a stop is dear.
  constexpr size_t remembered = 8;
  Graph& graph = mask.graph();
  for (const Value earlier : std::span(graph.observed).last(std::min(graph.observed.size(), remembered))) {
    if (earlier.is(ops::count_nonzero_op) && earlier.input(0) == mask && earlier->observation)
      return graph.observations[*earlier->observation].sizes[0];
  }
  return graph.observe_count(ops::count_nonzero(mask), mask.elements());
}

Value nonzero_positions(Value x) {
  const Value mask = ops::cast(x, DType::boolean);
  return ops::nonzero(mask, count_of(mask));
}

Value nonzero_rows(Value x) {
  if (x.rank() == 0) return ops::full(x.graph(), {DType::int64, {nonzero_positions(x).dims()[0], 0}}, 0);
  std::vector<Value> columns = nonzero_coordinates(x);
  for (Value& column : columns) column = with_new_axis(column, 1);
  return ops::concat(columns, 1);
}

Value read_at(Value x, const std::vector<Value>& indices) { return AdvancedIndex(x, indices).read(); }

Value write_at(Value x, const std::vector<Value>& indices, Value values, bool accumulate, Binary reduction) {
  values = ops::cast(values, x.dtype());
  // x[mask] = number needs no count of the mask.
  if (indices.size() == 1 && indices[0] && is_mask(indices[0]) && values.elements() == 1) {
    const Value mask = ops::cast(indices[0], DType::boolean);
    const Value number = ops::reshape(values, {});
    const Dims shape = joined(part_of(x.dims(), 0, mask.rank()), filled_shape(x.rank() - mask.rank(), 1));
    return ops::where(ops::reshape(mask, shape), accumulate ? ops::binary(reduction, x, number) : number, x);
  }
  return AdvancedIndex(x, indices).written(values, accumulate, reduction);
}

Distinct distinct(Value x, int64_t axis, DistinctOrder order) {
  Graph& graph = x.graph();
  const Dim length = x.dims()[axis];
  const Value moved = ops::move_axis(x, axis, 0);
  const Value rows = ops::reshape(moved, {length, moved.dims().product(1, x.rank())});
  const auto at = [](Value from, Value places) { return ops::gather(from, places, {}); };
  const auto ascending = [](Value keys) { return ops::argsort(keys, 0, keys.dims()[0], false); };

  // Stable sorts, from the last column to the first, bring equal rows together in the order of their places.
  const Value numbers = ops::iota(graph, DType::int64, length);
  Value places = numbers;
  for (int64_t column = order == DistinctOrder::consecutive ? 0 : rows.dims()[1].pinned(); column-- > 0;)
    places = at(places, ascending(at(flattened(ops::slice_axis(rows, 1, column, 1)), places)));
  const Value sorted = at(rows, places);
  const Value differs =
      ops::binary(Binary::not_equal, sorted, ops::gather(sorted, numbers - 1, {.wrap_negative = 1}));
  const Value starts =
      ops::reduce_axes(Reduce::max, differs, {1}, false) | ops::binary(Binary::equal, numbers, 0);
  const Value groups = ops::cumsum(ops::cast(starts, DType::int64), 0) - 1;

  Distinct found;
  found.first = at(places, nonzero_positions(starts));
  found.inverse = ops::scatter(numbers, places, groups, {});
  found.counts = ops::scatter(ops::full(graph, found.first.open_type(), 0), groups,
                              ops::full(graph, groups.open_type(), 1), {.accumulate = 1});
  if (order == DistinctOrder::first_seen) {
    const Value by_place = ascending(found.first);
    found.first = at(found.first, by_place);
    found.counts = at(found.counts, by_place);
    found.inverse = at(ascending(by_place), found.inverse);
  }
  found.values = ops::gather(x, found.first, {.axis = axis});
  return found;
}

}  // namespace sprat::lower

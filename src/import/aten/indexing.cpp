// Reading and writing parts of a tensor. Positions that come from data stay run-time values, so that one plan
// serves them all; only a size that comes from data is read while tracing.
#include <algorithm>

#include "import/aten/compose.h"
#include "import/lower/indexing.h"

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
  const auto count = [step](Dim length) {
    return length < 0 ? 0 : ceil_div(length, std::min(step, max_elements));
  };
  const Item from = args[first + 1];
  const Item to = args[first + 2];
  if (from.symbol() != nullptr && to.symbol() != nullptr && from.symbol()->value == to.symbol()->value) {
    return {axis, from, count(checked_add(to.symbol()->offset, checked_mul(from.symbol()->offset, -1))),
            step};
  }
  const Dim size = x.dims()[axis];
  const Dim start = slice_bound(args.dim(first + 1, 0), size);
  return {axis, start, count(slice_bound(args.dim(first + 2, size), size) - start), step};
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

Item nonzero(Arguments& args) { return nonzero_rows(args.tensor(0)); }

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

std::vector<Value> indices_in(const Item& list) {
  std::vector<Value> indices;
  for (const Item& index : list.list()) indices.push_back(index.is_none() ? Value() : index.tensor());
  return indices;
}

Item index(Arguments& args) {
  const Value x = args.tensor(0);
  return read_at(x, indices_in(args[1]));
}

Item index_put(Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<Value> indices = indices_in(args[1]);
  const Value values = args.tensor(2);
  return write_at(x, indices, values, args.flag(3));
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

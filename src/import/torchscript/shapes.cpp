// Views, cuts, joins, indexing, and new tensors.
#include <cmath>

#include "import/lower/indexing.h"
#include "import/lower/movement.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

// Views

Item same(Arguments& args) { return args.tensor(0); }
Item reshape_as(Arguments& args) { return ops::reshape(args.tensor(0), args.tensor(1).dims()); }
Item expand_as(Arguments& args) { return ops::broadcast_to(args.tensor(0), args.tensor(1).dims()); }
Item last_two_swapped(Arguments& args) {
  if (args.tensor(0).rank() == 0) return args[0];
  return compose(args.graph, "transpose", {args[0], whole(-2), whole(-1)});
}

Item view(Arguments& args) {
  if (!args[1].is_list()) fail(Code::unsupported, "seeing a tensor as another dtype is not supported");
  return delegate("aten::view_copy.out", args);
}

Item flatten(Arguments& args) {
  const Value x = ops::with_rank(args.tensor(0), std::max(args.tensor(0).rank(), 1));
  const int64_t first = args.axis(1, x);
  const int64_t end = wrap_axis(args.integer(2, -1), x.rank()) + 1;
  return ops::reshape(x, spliced(x.dims(), first, end, {part_of(x.dims(), first, end).elements()}));
}

Item unflatten(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(1, x);
  return ops::reshape(x, spliced(x.dims(), axis, axis + 1, inferred_shape(args.dims(2), {x.dims()[axis]})));
}

Item squeeze(Arguments& args) {
  const Item axes = args.has(1) ? args[1] : list_of(identity_order(args.tensor(0).rank()));
  return call(args.graph, "aten::squeeze_copy.dims_out", {args[0], axes});
}

Item reversed_axes(Arguments& args) {
  Shape order = identity_order(args.tensor(0).rank());
  std::ranges::reverse(order);
  return ops::transpose(args.tensor(0), order);
}

Item movedim(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape from = args.shape(1);
  const Shape to = args.shape(2);
  require(from.rank() == to.rank(), "each axis needs one place to move to");
  if (x.rank() == 0) return x;
  Shape order = filled_shape(x.rank(), -1);
  for (int i = 0; i < from.rank(); ++i) order[wrap_axis(to[i], x.rank())] = wrap_axis(from[i], x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    int64_t* open = std::ranges::find(order, -1);
    if (open != order.end() && std::ranges::count(order, axis) == 0) *open = axis;
  }
  return ops::transpose(x, order);
}

// (x, axis, start, end, step). Between a position from data and one at a known distance from it, the lowering
// takes just so many elements, where Python stops at the ends. So it serves only while the slice lies within.
Item slice(Arguments& args) {
  const Item from = args[2];
  const Item to = args[3];
  if (from.symbol() == nullptr || to.symbol() == nullptr || from.symbol()->value != to.symbol()->value)
    return delegate("aten::slice_copy.Tensor_out", args);
  Graph& graph = args.graph;
  const Value x = args.tensor(0);
  const Value start = from.as_tensor(graph, DType::int64);
  const Value end = to.as_tensor(graph, DType::int64);
  const Value size = ops::size(graph, x.dims()[args.axis(1, x)]);
  const auto less = [](Value a, auto b) { return ops::binary(Binary::less, a, b); };
  const Value sticks_out = less(size, end) | less(start + size, 0) | (less(start, 0) & ~less(end, 0));
  const auto with_bounds = [&](const Item& first, const Item& last) {
    return call(graph, "aten::slice_copy.Tensor_out", {x, args[1], first, last, args[4]});
  };
  if (!graph.inline_bodies)
    return Item(Symbol{sticks_out}).integer() == 0 ? with_bounds(from, to)
                                                   : with_bounds(from.size(), to.size());
  // A file has one length for it, and fails on a position beyond the end.
  const Value moved = ops::where(sticks_out, size, start);
  return with_bounds(Symbol{moved},
                     Symbol{moved, checked_add(to.symbol()->offset, checked_mul(from.symbol()->offset, -1))});
}

Item chunk(Arguments& args) {
  const Value x = args.tensor(0);
  require(args.integer(1) > 0 && args.integer(1) <= max_elements, "a tensor cannot be cut into {} chunks",
          args.integer(1));
  return compose(args.graph, "split", {x, ceil_div(x.dims()[args.axis(2, x)], args.integer(1)), args[2]});
}

// Repeating

Item tile(Arguments& args) {
  const Dims times = args.dims(1);
  return compose(args.graph, "repeat",
                 {args[0], list_of(joined(filled_shape(args.tensor(0).rank() - times.rank(), 1), times))});
}

// (x, repeats, axis, output_size), or the repeats alone.
Item repeat_interleave(Arguments& args) {
  if (!args.has(1)) return call(args.graph, "aten::repeat_interleave.Tensor_out", {args[0], args[3]});
  const Value x = args.has(2) ? args.tensor(0) : flattened(args.tensor(0));
  const int64_t axis = args.axis(2, x);
  if (args[1].is_tensor()) {
    const Value repeats = ops::broadcast_to(args.tensor(1), {x.dims()[axis]});
    return ops::gather(x, call(args.graph, "aten::repeat_interleave.Tensor_out", {repeats, args[3]}).tensor(),
                       {.axis = axis});
  }
  const Value column = with_new_axis(x, axis + 1);
  const Value copies = ops::broadcast_to(column, with_dim(column.dims(), axis + 1, args.integer(1)));
  return ops::reshape(copies, with_dim(x.dims(), axis, x.dims()[axis] * args.integer(1)));
}

Item meshgrid(Arguments& args) {
  Item::List lines = args[0].list();
  const bool swapped = args.has(1) && args[1].text() == "xy" && lines.size() > 1;
  if (swapped) std::swap(lines[0], lines[1]);
  Shape shape;
  for (const Item& line : lines) shape.push_back(line.tensor().type().elements());
  for (int axis = 0; axis < shape.rank(); ++axis)
    lines[axis] = ops::broadcast_to(along_axis(lines[axis].tensor(), axis, shape.rank()), shape);
  if (swapped) std::swap(lines[0], lines[1]);
  return lines;
}

Item triu(Arguments& args) {
  const Item lower =
      compose(args.graph, "tril", {last_two_swapped(args), checked_mul(args.integer(1, 0), -1)});
  return compose(args.graph, "mT", {lower});
}

Item broadcast_tensors(Arguments& args) {
  Item::List tensors = args[0].list();
  Dims shape;
  for (const Item& each : tensors) shape = broadcast_shapes(shape, each.tensor().dims());
  for (Item& each : tensors) each = ops::broadcast_to(each.tensor(), shape);
  return tensors;
}

// Searching and scattering

// With the condition alone, the positions where it holds, along each axis.
Item where(Arguments& args) {
  if (args.has(1)) return delegate("aten::where.self_out", args);
  const Value x = args.tensor(0);
  return compose(args.graph, "unbind", {nonzero_rows(ops::with_rank(x, std::max(x.rank(), 1))), whole(1)});
}

// The values, each element's position among them, and their counts. Without an axis, of all elements.
Item distinct_of(Value x, const Item& axis, DistinctOrder order) {
  if (!axis.is_none()) {
    const Distinct found = distinct(x, wrap_axis(axis.integer(), x.rank()), order);
    return Item::List{found.values, found.inverse, found.counts};
  }
  const Distinct found = distinct(flattened(x), 0, order);
  return Item::List{found.values, ops::reshape(found.inverse, x.dims()), found.counts};
}

Item unique(Arguments& args) { return distinct_of(args.tensor(0), {}, DistinctOrder::sorted); }
Item unique_along(Arguments& args) { return distinct_of(args.tensor(0), args[1], DistinctOrder::sorted); }
Item unique_neighbours(Arguments& args) {
  return distinct_of(args.tensor(0), args[3], DistinctOrder::consecutive);
}

// (x, axis, indices, source, alpha)
Item index_add(Arguments& args) {
  const Value x = args.tensor(0);
  const Value terms = args.has(4) ? compose(args.graph, "mul", {args[3], args[4]}).tensor() : args.tensor(3);
  return ops::scatter(x, flattened(args.tensor(2)), terms, {.axis = args.axis(1, x), .accumulate = 1});
}

// (x, axis, indices, source, reduction, include_self)
Item scatter_reduce(Arguments& args) {
  const Value x = args.tensor(0);
  const Value indices = args.tensor(2);
  const std::string name = args[4].text();
  require(name == "sum" || name == "mean" || name == "prod" || name == "amin" || name == "amax",
          "'{}' is no reduction", printable(name));
  const Binary kind = name == "prod"   ? Binary::multiply
                      : name == "amin" ? Binary::minimum
                      : name == "amax" ? Binary::maximum
                                       : Binary::add;
  const int64_t axis = args.axis(1, x);
  const auto scattered = [&](Value into, Value terms, int64_t accumulate, Binary by) {
    return ops::scatter_elements(into, indices, terms,
                                 {.axis = axis, .accumulate = accumulate, .reduction = by});
  };
  const auto all = [&](int64_t number) { return ops::full(args.graph, {x.dtype(), indices.dims()}, number); };
  const bool includes_self = args.flag(5, true);
  // Any of its terms is neutral to a minimum or a maximum.
  const Value neutral = kind == Binary::add ? all(0) : kind == Binary::multiply ? all(1) : args.tensor(3);
  const Value y =
      scattered(includes_self ? x : scattered(x, neutral, 0, Binary::add), args.tensor(3), 1, kind);
  if (name != "mean") return y;
  const Value counts =
      scattered(ops::full(args.graph, x.open_type(), includes_self ? 1 : 0), all(1), 1, Binary::add);
  return ops::binary(is_float(x.dtype()) ? Binary::divide : Binary::floor_divide, y,
                     ops::clamp(counts, {.min = 1}));
}

// Patches

// From `first` on, the arguments are the size, the dilation, the padding and the stride.
std::vector<Window> patch_windows(const Arguments& args, size_t first) {
  std::vector<Window> windows;
  for (const int axis : {0, 1}) {
    const auto own = [&](size_t index) { return args.per_axis(first + index, 2)[axis]; };
    windows.push_back({own(0), own(3), own(1), own(2), own(2)});
  }
  return windows;
}

Item columns_to_image(Arguments& args) {
  const Value x = args.tensor(0);
  const Value y = fold_columns(ops::with_rank(x, 3), args.dims(1), patch_windows(args, 2));
  return x.rank() == 2 ? without_axis(y, 0) : y;
}

Item image_to_columns(Arguments& args) {
  const Value x = args.tensor(0);
  require(x.rank() == 3 || x.rank() == 4, "shape {} is no image, nor a batch of them", x.dims());
  const std::vector<Window> windows = patch_windows(args, 1);
  const Window& rows = windows[0];
  const Window& columns = windows[1];
  const Value images = ops::with_rank(x, 4);
  const Dims places = {window_positions(rows, images.dims()[2]), window_positions(columns, images.dims()[3])};
  const Dims margins = {0, 0, rows.pad_before, columns.pad_before};
  const Value padded = ops::pad(images, margins, margins);
  const Dims& shape = padded.dims();
  const Dims strides = dense_strides(shape);
  const Value patches =
      ops::strided(padded, {shape[0], shape[1], rows.size, columns.size, places[0], places[1]},
                   {strides[0], strides[1], strides[2] * rows.dilation, columns.dilation,
                    strides[2] * rows.stride, columns.stride});
  return ops::reshape(patches, joined(part_of(x.dims(), 0, x.rank() - 3),
                                      Dims{shape[1] * rows.size * columns.size, places.elements()}));
}

// Converting and writing

// The dtype is a keyword, a tensor's, or the first integer after the tensor or after a device.
Item convert(Arguments& args) {
  std::optional<DType> dtype = args.result_dtype;
  if (args[1].is_tensor()) dtype = args[1].dtype();
  for (const size_t i : {1, 2}) {
    if (!dtype && args[i].is_number() && args[i].dtype() == DType::int64)
      dtype = checked_dtype(args.integer(i));
  }
  return ops::cast(args.tensor(0), dtype.value_or(args[0].dtype()));
}

template <int Number>
Item filled_like(Arguments& args) {
  return call(args.graph, "aten::full_like.out", {args[0], whole(Number)}, args.result_dtype);
}

// (like, shape, number)
template <int Number>
Item new_filled(Arguments& args) {
  return call(args.graph, "aten::full.out", {args[1], args.has(2) ? args[2] : whole(Number)},
              args.result_dtype.value_or(args[0].dtype()));
}

// New tensors

Item arange(Arguments& args) {
  return delegate(args.has(1) ? "aten::arange.start_out" : "aten::arange.out", args);
}

Item linspace(Arguments& args) {
  const int64_t count = args.integer(2, 100);
  const DType dtype = args.result_dtype.value_or(DType::float32);
  // Integers take whole ends, and each half counts from its own end.
  const auto end = [&](size_t index) {
    return is_float(dtype) ? args.real(index) : std::trunc(args.real(index));
  };
  const double step = count > 1 ? (end(1) - end(0)) / static_cast<double>(count - 1) : 0;
  if (is_float(dtype) || count < 2) return ops::iota(args.graph, dtype, count, end(0), step);
  const Value upper = ops::iota(args.graph, dtype, count - count / 2, end(1), -step);
  return ops::concat({ops::iota(args.graph, dtype, count / 2, end(0), step), reversed_along(upper, 0)}, 0);
}

Item eye(Arguments& args) {
  const Value rows = ops::iota(args.graph, DType::int64, args.integer(0));
  const Value columns = ops::iota(args.graph, DType::int64, args.integer(1, args.integer(0)));
  return ops::cast(ops::binary(Binary::equal, with_new_axis(rows, 1), columns),
                   args.result_dtype.value_or(DType::float32));
}

Item one_hot(Arguments& args) {
  const Value x = args.tensor(0);
  if (args.integer(1, -1) < 0) fail(Code::unsupported, "the number of classes must be given");
  return ops::cast(ops::binary(Binary::equal, with_new_axis(x, x.rank()),
                               ops::iota(args.graph, x.dtype(), args.integer(1))),
                   DType::int64);
}

Value tensor_of(Graph& graph, const Item& data, std::optional<DType> dtype) {
  if (!data.is_list()) return data.as_tensor(graph, dtype.value_or(result_type({data})));
  if (data.list().empty()) return ops::full(graph, {dtype.value_or(DType::float32), {0}}, 0);
  Item::List rows;
  for (const Item& row : data.list()) rows.emplace_back(tensor_of(graph, row, dtype));
  return compose(graph, "stack", {rows}).tensor();
}

Item tensor(Arguments& args) { return tensor_of(args.graph, args[0], args.result_dtype); }

// `as_tensor` of a tensor has its dtype second.
Item as_tensor(Arguments& args) { return args[0].is_tensor() ? convert(args) : tensor(args); }

constexpr Yields a_view = Yields::view;

constexpr Entry shape_table[] = {
    {"view", view, a_view},
    {"view_as", reshape_as, a_view},
    {"reshape", view, Yields::reshaped},
    {"reshape_as", reshape_as, Yields::reshaped},
    {"flatten", flatten, Yields::reshaped},
    {"unflatten", unflatten, a_view},
    {"squeeze", squeeze, a_view},
    {"unsqueeze", same_as<"aten::unsqueeze_copy.out">, a_view},
    {"permute", same_as<"aten::permute_copy.out">, a_view},
    {"transpose swapaxes", same_as<"aten::transpose_copy.int_out">, a_view},
    {"t", same_as<"aten::t_copy.out">, a_view},
    {"numpy_T", reversed_axes, a_view},
    {"mT", last_two_swapped, a_view},
    {"movedim", movedim, a_view},
    {"expand broadcast_to", same_as<"aten::expand_copy.out">, a_view},
    {"expand_as", expand_as, a_view},
    {"slice", slice, Yields::part},
    {"select", same_as<"aten::select_copy.int_out">, Yields::part},
    {"narrow", same_as<"aten::narrow_copy.out">, Yields::part},
    {"split split_with_sizes", same_as<"aten::split_copy.Tensor_out">, Yields::part},
    {"chunk unsafe_chunk", chunk, Yields::part},
    {"unbind", same_as<"aten::unbind_copy.int_out">, Yields::part},
    {"unfold", same_as<"aten::unfold_copy.out">, a_view},
    {"diagonal", same_as<"aten::diagonal_copy.out">, a_view},
    {"contiguous", same, Yields::contiguous},
    {"detach alias cpu lift_fresh resolve_conj resolve_neg", same, Yields::converted},
    {"to type_as", convert, Yields::converted, "_ _ _ _ copy"},
    {"clone", same},
    {"cat concat concatenate", same_as<"aten::cat.out">},
    {"stack", same_as<"aten::stack.out">},
    {"repeat", same_as<"aten::repeat.out">},
    {"tile", tile},
    {"repeat_interleave", repeat_interleave, Yields::fresh, "_ _ _ output_size"},
    {"meshgrid", meshgrid, Yields::of_list, "_ indexing"},
    {"roll", same_as<"aten::roll.out">},
    {"flip", same_as<"aten::flip.out">},
    {"tril", same_as<"aten::tril.out">},
    {"triu", triu},
    {"index", same_as<"aten::index.Tensor_out">},
    {"index_put", same_as<"aten::index_put.out">},
    {"index_select", same_as<"aten::index_select.out">},
    {"gather", same_as<"aten::gather.out">, Yields::fresh, "_ _ _ sparse_grad"},
    {"scatter", same_as<"aten::scatter.src_out">},
    {"scatter_add", same_as<"aten::scatter_add.out">},
    {"scatter_reduce", scatter_reduce, Yields::fresh, "_ _ _ _ _ include_self"},
    {"index_add", index_add, Yields::fresh, "_ _ _ _ alpha"},
    {"where", where},
    {"_unique2", unique},
    {"unique_dim", unique_along},
    {"unique_consecutive", unique_neighbours},
    {"broadcast_tensors", broadcast_tensors, Yields::of_list},
    {"col2im", columns_to_image},
    {"im2col", image_to_columns},
    {"masked_select", same_as<"aten::masked_select.out">},
    {"nonzero", same_as<"aten::nonzero.out">, Yields::strided},
    {"copy fill full_like", same_as<"aten::full_like.out">},
    {"zero zeros_like empty_like", filled_like<0>},
    {"ones_like", filled_like<1>},
    {"new_zeros new_empty new_full", new_filled<0>},
    {"new_ones", new_filled<1>},
    {"zeros empty", same_as<"aten::zeros.out">},
    {"ones", same_as<"aten::ones.out">},
    {"full", same_as<"aten::full.out">},
    {"scalar_tensor", same_as<"aten::scalar_tensor.out">},
    {"rand", same_as<"aten::rand.out">},
    {"randn", same_as<"aten::randn.out">},
    {"arange", arange},
    {"linspace", linspace},
    {"eye", eye},
    {"one_hot", one_hot},
    {"tensor", tensor},
    {"as_tensor", as_tensor, Yields::converted},
};

}  // namespace

std::span<const Entry> shape_entries() { return shape_table; }

}  // namespace sprat::torchscript

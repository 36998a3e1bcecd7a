// Views, cuts, joins, indexing, and new tensors.
#include <cmath>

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
    {"slice", same_as<"aten::slice_copy.Tensor_out">, Yields::part},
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

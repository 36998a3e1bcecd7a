// Sums, extremes, statistics, scans, distances and searches.
#include <algorithm>
#include <bit>
#include <cmath>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

// The axes that an argument names. None or an empty list means all.
Shape axes_of(const Arguments& args, size_t index, Value x) {
  Shape axes = args.shape(index);
  for (int64_t& axis : axes) axis = wrap_axis(axis, x.rank());
  return axes.rank() == 0 || x.rank() == 0 ? identity_order(x.rank()) : axes;
}

// Operators along one axis treat a scalar as a vector of one element.
Value with_an_axis(Value x) { return ops::with_rank(x, std::max(x.rank(), 1)); }

// Integers are summed as int64, unless a dtype is given.
DType sum_dtype(const Arguments& args, size_t index, Value x) {
  return args.dtype(index, is_float(x.dtype()) ? x.dtype() : DType::int64);
}

Value accumulate_in(DType dtype, Reduce kind, Value x, const Shape& axes, bool keep_axes) {
  return ops::cast(ops::reduce_axes(kind, widen(ops::cast(x, dtype)), axes, keep_axes), dtype);
}

// (self, dim, keepdim, dtype)
template <Reduce Kind>
Item accumulate(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape axes = axes_of(args, 1, x);
  return accumulate_in(sum_dtype(args, 3, x), Kind, x, axes, args.flag(2));
}

// (self, dtype)
template <Reduce Kind>
Item accumulate_all(Arguments& args) {
  const Value x = args.tensor(0);
  return accumulate_in(sum_dtype(args, 1, x), Kind, x, identity_order(x.rank()), false);
}

// (self, dim, keepdim)
template <Reduce Kind>
Item extreme(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape axes = axes_of(args, 1, x);
  return ops::reduce_axes(Kind, x, axes, args.flag(2));
}

template <Reduce Kind, Reduce Position>
Item extreme_and_position(Arguments& args) {
  return Item::List{extreme<Kind>(args), extreme<Position>(args)};
}

// For uint8, which was PyTorch's first type of mask, the result is uint8.
Item any(Arguments& args) {
  const Value x = ops::cast(args.tensor(0), DType::boolean);
  const DType dtype = args[0].dtype() == DType::uint8 ? DType::uint8 : DType::boolean;
  if (args[1].is_list() && args[1].list().empty()) return ops::cast(x, dtype);
  const Shape axes = axes_of(args, 1, x);
  // The maximum of nothing is undefined, and the sum is false.
  const Reduce kind = x.is_empty() ? Reduce::sum : Reduce::max;
  return ops::cast(ops::reduce_axes(kind, x, axes, args.flag(2)), dtype);
}

// (self, dim, correction, keepdim). The older `unbiased` flag is a correction of 1 or 0.
Item variance_and_mean(Arguments& args) {
  const Value x = as_real(args.tensor(0));
  const Shape axes = axes_of(args, 1, x);
  const double correction = args.real(2, 1);
  const Value mean = ops::reduce_axes(Reduce::mean, x, axes, true);
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.dims()[axis].pinned());
  const Value squares =
      ops::reduce_axes(Reduce::sum, ops::unary(Unary::square, x - mean), axes, args.flag(3));
  const DType dtype = at_least_float(args[0].dtype());
  return Item::List{ops::cast(squares / std::max(count - correction, 0.0), dtype),
                    ops::cast(ops::reshape(mean, squares.dims()), dtype)};
}

Item variance(Arguments& args) { return variance_and_mean(args).list()[0]; }

Item cumsum(Arguments& args) {
  const Value x = args.tensor(0);
  const DType dtype = sum_dtype(args, 2, x);
  return ops::cast(
      ops::reshape(ops::cumsum(with_an_axis(widen(ops::cast(x, dtype))), args.axis(1, x)), x.dims()), dtype);
}

// Each round doubles how far back an element has looked. Of equal values, and of NaNs, the last wins.
Item cummin(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t axis = args.axis(1, x);
  Value least = with_an_axis(x);
  const int64_t count = least.shape()[axis];
  Value positions = ops::broadcast_to(
      along_axis(ops::iota(args.graph, DType::int64, count), axis, least.rank()), least.shape());
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const auto earlier = [&](Value of) {
      return ops::concat({ops::slice_axis(of, axis, 0, reach), ops::slice_axis(of, axis, 0, count - reach)},
                         axis);
    };
    const Value rival = earlier(least);
    const Value is_nan = ops::unary(Unary::is_nan, least);
    const Value stays = is_nan | ops::binary(Binary::less_equal, least, rival);
    positions = ops::where(stays, positions, earlier(positions));
    least = ops::where(stays, least, rival);
  }
  return Item::List{ops::reshape(least, x.shape()), ops::reshape(positions, x.shape())};
}

Item topk(Arguments& args) {
  const Value x = args.tensor(0);
  const Dim count = args.dim(1);
  const int64_t axis = wrap_axis(args.integer(2, -1), x.rank());
  if (x.rank() == 0) return Item::List{x, args.graph.scalar<int64_t>(0)};
  const Value positions = ops::argsort(x, axis, count, args.flag(3, true));
  return Item::List{ops::gather_elements(x, positions, {.axis = axis}), positions};
}

// The p-norm along the last axis.
Value norm(Value x, double p) {
  const Shape last = {x.rank() - 1};
  const auto sum = [&](Value terms) { return ops::reduce_axes(Reduce::sum, terms, last, false); };
  if (p == 0) return sum(ops::cast(ops::cast(x, DType::boolean), x.dtype()));
  if (p == 2) return ops::unary(Unary::sqrt, sum(ops::unary(Unary::square, x)));
  const Value sizes = ops::unary(Unary::abs, x);
  if (p == 1 || x.shape().back() == 0) return sum(sizes);
  if (std::isinf(p)) return ops::reduce_axes(Reduce::max, sizes, last, false);
  return ops::binary(Binary::pow, sum(ops::binary(Binary::pow, sizes, p)), 1 / p);
}

Value distances(Value a, Value b, double p) {
  require(a.rank() >= 2 && b.rank() >= 2 && a.shape().back() == b.shape().back(),
          "shapes {} and {} are not two sets of like points", a.shape(), b.shape());
  const Value rows = with_new_axis(as_real(a), a.rank() - 1);
  return ops::cast(norm(rows - with_new_axis(as_real(b), b.rank() - 2), p), a.dtype());
}

Item cdist(Arguments& args) {
  const Value a = args.tensor(0);
  const Value b = args.tensor(1);
  return distances(a, b, args.real(2));
}

// The part of `cdist` above the diagonal, row by row.
Item pdist(Arguments& args) {
  const Value x = args.tensor(0);
  require(x.rank() == 2, "shape {} is not a set of points", x.shape());
  const Value all = flattened(distances(x, x, args.real(1, 2)));
  const int64_t count = x.shape()[0];
  std::vector<Value> rows = {ops::slice_axis(all, 0, 0, 0)};
  for (int64_t row = 0; row + 1 < count; ++row)
    rows.push_back(ops::slice_axis(all, 0, row * (count + 1) + 1, count - row - 1));
  return ops::concat(rows, 0);
}

Item bucketize(Arguments& args) {
  const DType common = result_type({args[0], args[1]});
  const Value x = args[0].as_tensor(args.graph, common);
  const Value buckets = count_below(x, args[1].as_tensor(args.graph, common), args.flag(3));
  return ops::cast(buckets, args.flag(2) ? DType::int32 : DType::int64);
}

constexpr Operator reduction_table[] = {
    {"aten::_cdist_forward", "out", cdist},
    {"aten::_pdist_forward", "out", pdist},
    {"aten::amax", "out", extreme<Reduce::max>},
    {"aten::amin", "out", extreme<Reduce::min>},
    {"aten::any", "out all_out dims_out", any},
    {"aten::argmax", "out", extreme<Reduce::argmax>},
    {"aten::argmin", "out", extreme<Reduce::argmin>},
    {"aten::bucketize", "Tensor_out Scalar_out", bucketize},
    {"aten::cummin", "out", cummin},
    {"aten::cumsum", "out", cumsum},
    {"aten::max", "unary_out", extreme<Reduce::max>},
    {"aten::max", "dim_max", extreme_and_position<Reduce::max, Reduce::argmax>},
    {"aten::mean", "out", accumulate<Reduce::mean>},
    {"aten::mean", "dtype_out", accumulate_all<Reduce::mean>},
    {"aten::min", "unary_out", extreme<Reduce::min>},
    {"aten::min", "dim_min", extreme_and_position<Reduce::min, Reduce::argmin>},
    {"aten::prod", "int_out", accumulate<Reduce::prod>},
    {"aten::prod", "out", accumulate_all<Reduce::prod>},
    {"aten::sum", "IntList_out", accumulate<Reduce::sum>},
    {"aten::topk", "values", topk},
    {"aten::var", "out correction_out", variance},
    {"aten::var_mean", "correction_out", variance_and_mean},
};

}  // namespace

// A binary search of all the elements at once. NaN lies beyond every boundary.
Value count_below(Value x, Value boundaries, bool right) {
  require(boundaries.rank() == 1, "boundaries of shape {} are not a vector", boundaries.shape());
  const int64_t size = boundaries.shape()[0];
  Value count = ops::full(x.graph(), {DType::int64, x.shape()}, 0);
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(size)); step > 0; step /= 2) {
    const Value more = ops::binary(Binary::minimum, count + step, size);
    const Value boundary = ops::gather(boundaries, more - 1, {});
    count =
        ops::where(ops::binary(right ? Binary::greater : Binary::greater_equal, boundary, x), count, more);
  }
  return count;
}

std::span<const Operator> reduction_operators() { return reduction_table; }

}  // namespace sprat::aten

// Convolutions, matrix products and embeddings.
#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

Item convolution(Arguments& args) {
  const Value x = args.tensor(0);
  const Value weights = args.tensor(1);
  const Value bias = args.tensor_or_none(2);
  const int axes = x.rank() - 2;
  require(axes >= 1 && axes <= 3 && weights.rank() == x.rank(), "weights {} do not fit the input {}",
          weights.dims(), x.dims());
  const Shape strides = args.per_axis(3, axes, Shape{1});
  const Shape padding = args.per_axis(4, axes, Shape{0});
  const Shape dilations = args.per_axis(5, axes, Shape{1});
  Geometry geometry = {
      .extra = args.per_axis(7, axes, Shape{0}), .groups = args.integer(8), .transposed = args.flag(6)};
  for (int axis = 0; axis < axes; ++axis) {
    geometry.windows.push_back({1, strides[axis], dilations[axis], padding[axis], padding[axis]});
  }
  return convolve(x, weights, bias, geometry);
}

// a by b, plus `bias`. An exported linear layer transposes its weights first.
Value multiply(Value a, Value b, Value bias) {
  require(a.rank() == 2 && b.rank() == 2, "shapes {} and {} are not two matrices", a.dims(), b.dims());
  if (b.is(ops::transpose_op)) return apply_weights(a, b.input(0), bias);
  if (b.is_constant()) return apply_weights(a, ops::transpose(b, {1, 0}), bias);
  return bias ? ops::matmul(a, b) + bias : ops::matmul(a, b);
}

bool is_one(const Item& factor) { return factor.is_none() || factor.equals(1); }

Item mm(Arguments& args) {
  const Value a = args.tensor(0);
  return multiply(a, args.tensor(1), {});
}

Item addmm(Arguments& args) {
  const Value bias = args.tensor(0);
  const Value a = args.tensor(1);
  const Value b = args.tensor(2);
  if (is_one(args[3]) && is_one(args[4])) return multiply(a, b, bias);
  return ops::cast(scaled_terms(multiply(widen(a), widen(b), {}), args[4], widen(bias), args[3]), a.dtype());
}

Item bmm(Arguments& args) {
  const Value a = args.tensor(0);
  return ops::matmul(a, args.tensor(1));
}

Item linear(Arguments& args) {
  const Value x = args.tensor(0);
  const Value weights = args.tensor(1);
  return apply_weights(x, weights, args.tensor_or_none(2));
}

Item embedding(Arguments& args) {
  const Value table = args.tensor(0);
  return ops::gather(table, args.tensor(1), {});
}

constexpr Operator layer_table[] = {
    {"aten::addmm", "out", addmm},
    {"aten::bmm", "out", bmm},
    {"aten::convolution", "out", convolution},
    {"aten::embedding", "out", embedding},
    {"aten::linear", "out", linear},
    {"aten::mm", "out", mm},
};

}  // namespace

Value scaled_terms(Value product, const Item& alpha, Value bias, const Item& beta) {
  const auto times = [](Value x, const Item& factor) {
    return is_one(factor) ? x : x * factor.as_tensor(x.graph(), x.dtype());
  };
  // With a factor of 0, not even a NaN in the term counts.
  product = alpha.equals(0) ? ops::full(product.graph(), product.open_type(), 0) : times(product, alpha);
  return beta.equals(0) ? product : product + times(bias, beta);
}

std::span<const Operator> layer_operators() { return layer_table; }

}  // namespace sprat::aten

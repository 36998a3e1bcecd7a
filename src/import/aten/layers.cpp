// Convolutions, matrix products and embeddings.
#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

// x and the weights are in PyTorch's order, with two spatial axes.
Value convolve_image(Value x, Value weights, Value bias, const Geometry& geometry) {
  const size_t rows = geometry.windows.size() - 2;
  const ConvAttrs attrs = {
      .rows = geometry.windows[rows], .columns = geometry.windows[rows + 1], .groups = geometry.groups};
  if (!geometry.transposed)
    return channels_first(ops::conv(channels_last(x), {channels_last(weights), bias}, attrs));

  // PyTorch stores these weights as [inputs, outputs / groups, height, width].
  const Shape& stored = weights.shape();
  const int64_t groups = geometry.groups;
  require(groups > 0 && stored[0] % groups == 0, "weights {} do not divide into {} groups", stored, groups);
  const Value grouped = ops::reshape(weights, {groups, stored[0] / groups, stored[1], stored[2], stored[3]});
  const Value reordered = ops::reshape(ops::transpose(grouped, {0, 2, 3, 4, 1}),
                                       {groups * stored[1], stored[2], stored[3], stored[0] / groups});
  const auto extra = static_cast<int64_t>(rows);
  return channels_first(ops::conv_transpose(channels_last(x), {reordered, bias}, attrs, geometry.extra[extra],
                                            geometry.extra[extra + 1]));
}

// The planes that each output plane sees are laid side by side as channels.
Value convolve_volume(Value x, Value weights, Value bias, const Geometry& geometry) {
  if (geometry.transposed)
    fail(Code::unsupported, "transposed convolutions over three axes are not supported");
  Window depth = geometry.windows[0];
  depth.size = weights.shape()[2];
  const int64_t planes = window_positions(depth, x.shape()[2]);
  const Value padded = ops::pad(x, {0, 0, depth.pad_before, 0, 0}, {0, 0, depth.pad_after, 0, 0});
  const Shape& shape = padded.shape();
  const Shape strides = dense_strides(shape);
  const Value taps = ops::strided(padded, {shape[0], planes, shape[1], depth.size, shape[3], shape[4]},
                                  {strides[0], checked_mul(strides[2], depth.stride), strides[1],
                                   checked_mul(strides[2], depth.dilation), strides[3], strides[4]});
  const Value images = ops::reshape(taps, {shape[0] * planes, shape[1] * depth.size, shape[3], shape[4]});
  const Value flat = ops::reshape(weights, spliced(weights.shape(), 1, 3, {weights.shape().product(1, 3)}));
  const Value y = convolve_image(images, flat, bias, geometry);
  return ops::move_axis(ops::reshape(y, spliced(y.shape(), 0, 1, {shape[0], planes})), 1, 2);
}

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

// x by the transpose of `weights`, plus `bias`, which may be none.
Value apply_weights(Value x, Value weights, Value bias) {
  const bool is_layer = weights.is_constant() && is_float(x.dtype());
  const bool fits = bias && bias.is_constant() && bias.rank() > 0 && bias.dims().back() == bias.elements() &&
                    bias.dims().back() == weights.dims()[0];
  if (is_layer && fits) return ops::linear(x, {weights, flattened(bias)});
  const Value product = is_layer ? ops::linear(x, {weights})
                                 : ops::matmul(ops::with_rank(x, std::max(x.rank(), 2)), weights, true);
  const Value shaped = ops::reshape(product, with_dim(x.dims(), x.rank() - 1, weights.dims()[0]));
  return bias ? shaped + bias : shaped;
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
  require(x.rank() >= 1 && weights.rank() == 2, "weights {} do not fit the input {}", weights.dims(),
          x.dims());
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

Value matrix_product(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "a scalar is no matrix");
  Value y = ops::matmul(a.rank() == 1 ? with_new_axis(a, 0) : a, b.rank() == 1 ? with_new_axis(b, 1) : b);
  if (a.rank() == 1) y = without_axis(y, y.rank() - 2);
  return b.rank() == 1 ? without_axis(y, y.rank() - 1) : y;
}

Value convolve(Value x, Value weights, Value bias, Geometry geometry) {
  require(weights.rank() == x.rank(), "weights {} do not fit the input {}", weights.dims(), x.dims());
  if (x.rank() == 5) return convolve_volume(x, weights, bias, geometry);
  if (x.rank() == 4) return convolve_image(x, weights, bias, geometry);
  // A sequence is an image of one row.
  geometry.windows.insert(geometry.windows.begin(), Window());
  geometry.extra = {0, geometry.extra[0]};
  const Value y = convolve_image(with_new_axis(x, 2), with_new_axis(weights, 2), bias, geometry);
  return ops::reshape(y, spliced(y.dims(), 2, 3, {}));
}

std::span<const Operator> layer_operators() { return layer_table; }

}  // namespace sprat::aten

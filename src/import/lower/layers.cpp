#include "import/lower/layers.h"

#include "import/lower/compose.h"

namespace sprat::lower {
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

}  // namespace

Value apply_weights(Value x, Value weights, Value bias) {
  require(x.rank() >= 1 && weights.rank() == 2, "weights {} do not fit the input {}", weights.dims(),
          x.dims());
  const bool is_layer = weights.is_constant() && is_float(x.dtype());
  const bool fits = bias && bias.is_constant() && bias.rank() > 0 && bias.dims().back() == bias.elements() &&
                    bias.dims().back() == weights.dims()[0];
  if (is_layer && fits) return ops::linear(x, {weights, flattened(bias)});
  const Value product = is_layer ? ops::linear(x, {weights})
                                 : ops::matmul(ops::with_rank(x, std::max(x.rank(), 2)), weights, true);
  const Value shaped = ops::reshape(product, with_dim(x.dims(), x.rank() - 1, weights.dims()[0]));
  return bias ? shaped + bias : shaped;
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

}  // namespace sprat::lower

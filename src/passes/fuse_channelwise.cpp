// An instance norm works across pixels, which lie apart in a channels-last tensor. Spelled in elementary
// operators it goes over the tensor seven times, and as a norm of rows it needs two transposes. These passes
// make it a mean, a variance and one `channel_affine`, which takes in the factors and terms for each channel
// that follow, constant or not. A snake activation becomes one node too.
#include <algorithm>

#include "ops/channelwise.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// With fewer, the kernels' vectors would be mostly empty.
bool has_many_channels(Value x) { return x.rank() > 1 && x.dims().back().hint() >= 8; }

Value standardized(Value x, Value centre, Value variance, Value epsilon) {
  const Value scale = ops::unary(Unary::rsqrt, ops::binary(Binary::add, variance, epsilon));
  return ops::channel_affine(x, centre, scale, ops::full(x.graph(), {DType::float32}, 0));
}

// A group norm is a norm of the rows [N, groups, the rest] of a channels-first tensor.
Value group_norm_in_place(Value node) {
  if (!node.is(ops::layer_norm_op) || node.dtype() != DType::float32 || node.is_empty()) return {};
  const Value turned = under_reshape(node.input(0));
  const auto& attrs = node.attrs<NormAttrs>();
  if (!turned.is(ops::transpose_op) || attrs.rms != 0 || !(attrs.epsilon.f32() > 0)) return {};
  const Value source = turned.input(0);
  const Shape& order = turned.attrs<TransposeAttrs>().order;
  if (!has_many_channels(source) || source.dims().back().is_open()) return {};
  // But for axes of size 1, the transpose must only move the last axis up, to `first`.
  const int last = source.rank() - 1;
  Dim images = 1;
  Dim pixels = 1;
  int64_t previous = -1;
  bool after_channels = false;
  for (const int64_t axis : order) {
    after_channels |= axis == last;
    if (axis == last || source.dims()[axis] == 1) continue;
    if (axis < std::exchange(previous, axis)) return {};
    (after_channels ? pixels : images) *= source.dims()[axis];
  }
  const int64_t channels = source.dims().back().pinned();
  const std::optional<Dim> members = exact_quotient(node.dims().back(), pixels);
  if (!members || members->is_open() || channels % members->pinned() != 0 ||
      scalar_of(node.input(1)) != 1.0 || scalar_of(node.input(2)) != 0.0) {
    return {};
  }

  const Dims grouped = {images, channels / *members, *members};
  const auto over_groups = [&](Value each) {
    if (*members == 1) return each;
    const Value means = ops::reduce(Reduce::mean, ops::reshape(each, grouped), 2, 3);
    return ops::reshape(ops::broadcast_to(means, grouped), each.dims());
  };
  // The source's own shape lets the result share a step with its readers.
  const bool is_image = source.rank() == 4 && surely_equal(source.dims()[0], images);
  const Value x = is_image ? source : ops::reshape(source, {images, pixels, 1, channels});
  const Value centre = over_groups(ops::reduce(Reduce::mean, x, 1, 3));
  const Value y = standardized(x, centre, over_groups(ops::variance(x, centre, 1)),
                               ops::full(x.graph(), {DType::float32}, double{attrs.epsilon}));
  return ops::reshape(ops::transpose(ops::reshape(y, source.dims()), order), node.dims());
}

// The operand of a mean over the axes just before the last, or none. Views do not count.
Value averaged_pixels(Value value, Value like) {
  value = under_reshape(value);
  if (!value.is(ops::reduce_op) || value.attrs<ReduceAttrs>().kind != Reduce::mean) return {};
  const Value x = value.input(0);
  const bool matches =
      value.dims().product(value.attrs<ReduceAttrs>().last, x.rank()) == like.dims().back() &&
      surely_equal(x.elements(), like.elements());
  return matches ? under_reshape(x) : Value();
}

// The first of the axes along which `part` is broadcast to x, if they reach up to the last.
std::optional<int> first_pixel_axis(Value part, Value x) {
  int first = x.rank() - 1;
  while (first > 0 && part.dims()[first - 1] == 1) --first;
  const bool matches = part.dims().back() == x.dims().back() && first < x.rank() - 1 &&
                       part.dims().product(0, first) == x.dims().product(0, first);
  return matches ? std::optional(first) : std::nullopt;
}

// (x - centre) / sqrt(mean((x - centre)^2) + epsilon), or the same with the reciprocal root.
Value find_instance_norm(Value node) {
  const bool divides = is_binary(node, Binary::divide);
  if (!divides && !is_binary(node, Binary::multiply)) return {};
  const Value root = under_reshape(node.input(1));
  const Value centred = under_reshape(node.input(0));
  if (!is_unary(root, divides ? Unary::sqrt : Unary::rsqrt) || !is_binary(centred, Binary::subtract))
    return {};
  const Value sum = under_reshape(root.input(0));
  if (!is_binary(sum, Binary::add) || !(scalar_of(sum.input(1)) > 0.0)) return {};
  const Value squares = averaged_pixels(sum.input(0), node);
  if (!squares || !is_unary(squares, Unary::square) || under_reshape(squares.input(0)) != centred) return {};
  const Value x = centred.input(0);
  const Value centre = centred.input(1);
  if (x.dims() != centred.dims() || x.dims().back() != node.dims().back()) return {};
  const std::optional<int> first = first_pixel_axis(centre, x);
  if (!first || !first_pixel_axis(node.input(1), node) || centre.elements() != root.elements() ||
      centre.elements() != under_reshape(sum.input(0)).elements()) {
    return {};
  }
  const Value epsilon = ops::full(x.graph(), {DType::float32}, *scalar_of(sum.input(1)));
  return ops::reshape(standardized(x, centre, ops::variance(x, centre, *first), epsilon), node.dims());
}

// A norm with other readers is made again, which costs no more than the operator that it replaces.
Value fold_into_channel_affine(Value node) {
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  if (kind != Binary::add && kind != Binary::multiply) return {};
  const size_t side = under_reshape(node.input(0)).is(ops::channel_affine_op) ? 0 : 1;
  const Value norm = under_reshape(node.input(side));
  Value other = node.input(1 - side);
  if (!norm.is(ops::channel_affine_op) || node.input(side).dims() != node.dims() ||
      norm.dims().back() != node.dims().back()) {
    return {};
  }
  const Value centre = norm.input(1);
  if (other.elements() == other.dims().back()) {
    other = ops::reshape(other, {other.elements()});
  } else if (other.elements() == centre.elements() && first_pixel_axis(other, node)) {
    other = ops::reshape(other, centre.dims());
  } else {
    return {};
  }
  Value scale = norm.input(2);
  Value shift = norm.input(3);
  // An infinite factor makes every result infinite or NaN either way.
  const bool unshifted = scalar_of(shift) == 0.0;
  if (kind == Binary::multiply) scale = ops::binary(kind, scale, other);
  if (!unshifted || kind == Binary::add) shift = unshifted ? other : ops::binary(kind, shift, other);
  return ops::reshape(ops::clamp(ops::channel_affine(norm.input(0), centre, scale, shift), bounds),
                      node.dims());
}

// The constant of `value` * constant, as a vector along the last axis; or none.
Value factor_of(Value product, Value like) {
  if (!is_binary(product, Binary::multiply) && !is_binary(product, Binary::divide)) return {};
  const Value constant = product.input(1);
  if (!constant.is_constant() || constant.elements() != constant.dims().back() ||
      product.input(0).dims() != product.dims() || product.dims().back() != like.dims().back()) {
    return {};
  }
  const Value vector = ops::reshape(constant, {constant.elements()});
  return is_binary(product, Binary::divide) ? ops::unary(Unary::reciprocal, vector) : vector;
}

// x + sin(x * frequency)^2 * gain.
Value find_snake(Value node, size_t side) {
  const Value x = node.input(side);
  const Value term = under_reshape(node.input(1 - side));
  if (!term.is(ops::binary_op) || !is_unary(term.input(0), Unary::square)) return {};
  const Value sine = term.input(0).input(0);
  if (!is_unary(sine, Unary::sin) || !is_binary(sine.input(0), Binary::multiply) ||
      under_reshape(sine.input(0).input(0)) != under_reshape(x) || x.dims() != node.dims() ||
      node.input(1 - side).dims() != node.dims()) {
    return {};
  }
  const Value frequency = factor_of(sine.input(0), node);
  const Value gain = factor_of(term, node);
  return frequency && gain ? ops::snake(x, frequency, gain) : Value();
}

bool is_wide_arithmetic(Value node) {
  return node.is(ops::binary_op) && node.dtype() == DType::float32 && has_many_channels(node) &&
         !node.is_empty();
}

Value fuse_snake(Value node) {
  if (!is_binary(node, Binary::add) || !is_wide_arithmetic(node)) return {};
  const Value snake = find_snake(node, 0);
  return snake ? snake : find_snake(node, 1);
}

Value fuse_norm(Value node) {
  if (!is_wide_arithmetic(node)) return {};
  const Value norm = find_instance_norm(node);
  return norm ? norm : fold_into_channel_affine(node);
}

}  // namespace

bool normalize_channels_last(Graph& graph) { return rewrite(graph, group_norm_in_place); }

bool fuse_channelwise(Graph& graph) {
  // First, or a norm would take the snake's frequency for a factor of its own.
  const bool found = rewrite(graph, fuse_snake);
  return rewrite(graph, fuse_norm) || found;
}

}  // namespace sprat::passes

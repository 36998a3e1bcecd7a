// Pools, resizing, and moves between an image's space, its depth and its batch.
#include <algorithm>
#include <cmath>

#include "import/tflite/operators.h"

namespace sprat::tflite {
namespace {

PoolAttrs pool_attrs(const NodeView& node) {
  const auto window = [&](int axis) {
    return padded_window({node.options.integer(5 - axis), node.options.integer(3 - axis)},
                         node.options.byte(0), require_rank(node[0], 4).dims()[axis]);
  };
  return {.rows = window(1), .columns = window(2), .bounds = node.in_steps(node.activation(5))};
}

// A pool works on the codes, whatever scales the file gives them.
Value pooled_input(const NodeView& node) { return ops::retag(node[0], carried_quant(node.result())); }

Results max_pool(const NodeView& node) { return ops::max_pool(pooled_input(node), pool_attrs(node)); }

// LiteRT has no XNNPACK kernel for an average of codes, so both runtimes round it alike.
Results average_pool(const NodeView& node) {
  PoolAttrs attrs = pool_attrs(node);
  if (node[0].quant()) attrs.rounding = Rounding::q31;
  return ops::avg_pool(pooled_input(node), attrs);
}

Results l2_pool(const NodeView& node) {
  PoolAttrs attrs = pool_attrs(node);
  const Bounds bounds = std::exchange(attrs.bounds, {});
  return ops::clamp(ops::unary(Unary::sqrt, ops::avg_pool(ops::unary(Unary::square, node.real(0)), attrs)),
                    bounds);
}

Dims resized_shape(const NodeView& node) {
  const Dims size = node.dims(1);
  require(size.rank() == 2 && size[0] > 0 && size[1] > 0, "an image cannot be resized to {}", size);
  return size;
}

Results resize_bilinear(const NodeView& node) {
  const Dims size = resized_shape(node);
  const Coordinates coordinates = node.options.flag(2)   ? Coordinates::align_corners
                                  : node.options.flag(3) ? Coordinates::half_pixel
                                                         : Coordinates::asymmetric;
  return ops::resize(node.real(0), size[0], size[1], {Interpolation::bilinear, coordinates});
}

Results resize_nearest(const NodeView& node) {
  const Dims size = resized_shape(node);
  const bool is_centred = node.options.flag(1);
  Value x = require_rank(node[0], 4);
  if (!node.options.flag(0)) {
    return ops::resize(x, size[0], size[1],
                       {.coordinates = is_centred ? Coordinates::half_pixel : Coordinates::asymmetric});
  }
  // With aligned corners the position is rounded, where the primitive rounds it down.
  for (const int axis : {1, 2}) {
    const int64_t inputs = x.dims()[axis].pinned();
    const int64_t outputs = size[axis - 1].pinned();
    node.graph.charge_table(static_cast<double>(outputs));
    const int64_t less = outputs > 1 ? 1 : 0;
    const float step = static_cast<float>(inputs - less) / static_cast<float>(outputs - less);
    std::vector<int64_t> places;
    for (int64_t i = 0; i < outputs; ++i)
      places.push_back(std::min<int64_t>(
          std::llround((static_cast<float>(i) + (is_centred ? 0.5F : 0)) * step), inputs - 1));
    x = ops::gather(x, node.graph.constant({outputs}, places), {.axis = axis});
  }
  return x;
}

template <bool ToDepth>
Results shuffle_depth(const NodeView& node) {
  const Dims& x = require_rank(node[0], 4).dims();
  const int64_t r = node.options.integer(0);
  require(r > 0 && (ToDepth ? x[1] % r == 0 && x[2] % r == 0 : x[3] % (r * r) == 0),
          "shape {} does not divide by a factor of {}", x, r);
  const Dims split =
      ToDepth ? Dims{x[0] * (x[1] / r), r, x[2] / r, x[3] * r} : Dims{x[0] * x[1], x[2], r, x[3] / r};
  return ops::reshape(ops::transpose(ops::reshape(node[0], split), {0, 2, 1, 3}),
                      ToDepth ? Dims{x[0], x[1] / r, x[2] / r, x[3] * r * r}
                              : Dims{x[0], x[1] * r, x[2] * r, x[3] / (r * r)});
}

// Both directions have a block's size and a pair of margins for each of one or two axes.
struct Blocks {
  explicit Blocks(const NodeView& node)
      : sizes(node.dims(1)), before(filled_shape(node[0].rank(), 0)), after(before) {
    const std::vector<Dim> margins = node.sizes(2);
    const int count = sizes.rank();
    require(
        count >= 1 && count <= 2 && node[0].rank() == count + 2 && std::ssize(margins) == int64_t{2} * count,
        "blocks {} do not fit shape {}", sizes, node[0].dims());
    for (size_t i = 0; i < margins.size(); ++i) {
      require(margins[i] >= 0 && sizes[static_cast<int64_t>(i / 2)] > 0,
              "a block's size or margin is out of range");
      (i % 2 == 0 ? before : after)[static_cast<int64_t>(1 + i / 2)] = margins[i];
    }
  }
  // From [N, rows, a block's rows, columns, a block's columns, C].
  Shape to_batch() const { return sizes.rank() == 1 ? Shape{2, 0, 1, 3} : Shape{2, 4, 0, 1, 3, 5}; }

  Dims sizes;
  Dims before;
  Dims after;
};

Results space_to_batch(const NodeView& node) {
  const Blocks blocks(node);
  const Value x = ops::pad(node[0], blocks.before, blocks.after);
  Dims split = {x.dims()[0]};
  Dims shape = with_dim(x.dims(), 0, x.dims()[0] * blocks.sizes.elements());
  for (int i = 0; i < blocks.sizes.rank(); ++i) {
    shape[i + 1] = shape[i + 1] / blocks.sizes[i];
    split = joined(split, Dims{shape[i + 1], blocks.sizes[i]});
  }
  split.push_back(shape.back());
  return ops::reshape(ops::transpose(ops::reshape(x, split), blocks.to_batch()), shape);
}

Results batch_to_space(const NodeView& node) {
  Blocks blocks(node);
  const Value x = node[0];
  Dims shape = with_dim(x.dims(), 0, x.dims()[0] / blocks.sizes.elements());
  const Value split = ops::reshape(x, joined(blocks.sizes, shape));
  for (int i = 1; i <= blocks.sizes.rank(); ++i) {
    shape[i] *= blocks.sizes[i - 1];
    blocks.before[i] = -blocks.before[i];
    blocks.after[i] = -blocks.after[i];
  }
  return ops::pad(ops::reshape(ops::transpose(split, inverse_order(blocks.to_batch())), shape), blocks.before,
                  blocks.after);
}

// Unlike other formats' alpha, this one is not divided by the window's size.
Results local_response_norm(const NodeView& node) {
  const Value x = require_rank(node.real(0), 4);
  const int64_t radius = node.options.integer(0);
  const Value squares =
      ops::reshape(ops::unary(Unary::square, x), {x.dims().product(0, 3), 1, x.dims()[3], 1});
  const Value sums =
      ops::avg_pool(squares, {.columns = {2 * radius + 1, 1, 1, radius, radius}, .divisor = 1});
  const Value base =
      ops::reshape(sums, x.dims()) * node.options.number<float>(2) + node.options.number<float>(1);
  return x * ops::binary(Binary::pow, base, -node.options.number<float>(3));
}

constexpr Operator image_table[] = {
    {"AVERAGE_POOL_2D", average_pool},
    {"BATCH_TO_SPACE_ND", batch_to_space},
    {"DEPTH_TO_SPACE", shuffle_depth<false>},
    {"L2_POOL_2D", l2_pool},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response_norm},
    {"MAX_POOL_2D", max_pool},
    {"RESIZE_BILINEAR", resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
    {"SPACE_TO_BATCH_ND", space_to_batch},
    {"SPACE_TO_DEPTH", shuffle_depth<true>},
};

}  // namespace

std::span<const Operator> image_operators() { return image_table; }

}  // namespace sprat::tflite

// Pooling and sampling. ONNX's images are [N, C, ...]; the primitives' are channels-last.
#include "import/lower/detection.h"
#include "import/lower/movement.h"
#include "import/lower/sampling.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

using Pool = Value (*)(Value, const PoolAttrs&);

// A sequence is an image of one row. A volume is pooled plane by plane, and then across the planes, which is
// the same for a maximum, a sum or an average.
Value pooled(const NodeView& node, Value x, Pool pool, PoolAttrs attrs = {}) {
  const std::vector<Window> windows = windows_of(node, x, shape_from(node.integers("kernel_shape")));
  attrs.ceil_mode = node.flag("ceil_mode") ? 1 : 0;
  for (size_t i = 0; i < windows.size() && attrs.ceil_mode != 0 && attrs.count_padding != 0; ++i) {
    const Window& window = windows[i];
    const Dim travel =
        x.dims()[static_cast<int64_t>(i) + 2] + window.pad_before + window.pad_after - window.span();
    if (window.dilation > 1 && travel % window.stride != 0) {
      fail(Code::unsupported,
           "a dilated average that counts its padding and overhangs it is not supported, as runtimes "
           "disagree on it");
    }
  }
  attrs.columns = windows.back();
  if (x.rank() == 3) return without_axis(channels_first(pool(channels_last(with_new_axis(x, 2)), attrs)), 2);
  attrs.rows = windows[windows.size() - 2];
  if (x.rank() == 4) return channels_first(pool(channels_last(x), attrs));

  const Dims& shape = x.dims();
  const Value planes =
      pool(ops::reshape(ops::move_axis(x, 1, 4), {shape[0] * shape[2], shape[3], shape[4], shape[1]}), attrs);
  attrs.rows = windows[0];
  attrs.columns = {};
  const Value y =
      pool(ops::reshape(planes, {shape[0], shape[2], planes.dims().product(1, 3), shape[1]}), attrs);
  return ops::move_axis(ops::reshape(y, spliced(y.dims(), 2, 3, part_of(planes.dims(), 1, 3))), 4, 1);
}

Results max_pool(const NodeView& node) {
  const Value x = node.codes(0);
  const Value y = pooled(node, x, ops::max_pool);
  if (node.output_count == 1 || x.rank() > 4) return y;
  // Positions count through the whole tensor.
  Value within = pooled(node, x, ops::max_pool_indices);
  if (node.flag("storage_order") && x.rank() == 4) {
    const Value row = within / x.shape()[3];
    within = (within - row * x.shape()[3]) * x.shape()[2] + row;
  }
  const Value starts =
      ops::iota(node.graph, DType::int64, x.shape().product(0, 2), 0, x.shape().product(2, x.rank()));
  return {y, within + ops::reshape(starts, spliced(x.shape(), 2, x.rank(), filled_shape(x.rank() - 2, 1)))};
}

Results average_pool(const NodeView& node) {
  return pooled(node, node[0], ops::avg_pool, {.count_padding = node.flag("count_include_pad") ? 1 : 0});
}

Value over_image(Reduce kind, Value x) { return ops::reduce(kind, x, 2, x.rank()); }

Results global_average_pool(const NodeView& node) { return over_image(Reduce::mean, node[0]); }
Results global_max_pool(const NodeView& node) { return over_image(Reduce::max, node.codes(0)); }

template <bool Global>
Results lp_pool(const NodeView& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Value powers = ops::binary(Binary::pow, ops::unary(Unary::abs, node[0]), p);
  const Value sums =
      Global ? over_image(Reduce::sum, powers) : pooled(node, powers, ops::avg_pool, {.divisor = 1});
  return ops::binary(Binary::pow, sums, 1 / p);
}

// Positions count through the whole result.
Results max_unpool(const NodeView& node) {
  const Value x = node[0];
  Shape shape = x.shape();
  int axis = 2;
  for (const Window& window : windows_of(node, x, shape_from(node.integers("kernel_shape")))) {
    shape[axis] = (shape[axis] - 1) * window.stride + window.size - window.pad_before - window.pad_after;
    ++axis;
  }
  if (node.has(2) && shape_from(node.read_integers(2)) != shape)
    fail(Code::unsupported, "an output shape other than {} is not supported, as runtimes disagree on it",
         shape);
  const Value zeros = ops::full(node.graph, {x.dtype(), {checked_elements(shape)}}, 0);
  return ops::reshape(ops::scatter(zeros, flattened(node[1]), flattened(x), {}), shape);
}

Results grid_sample(const NodeView& node) {
  if (node[0].rank() != 4) fail(Code::unsupported, "sampling is supported only for images with two axes");
  // Opset 20 renamed the modes.
  const size_t mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "", "bicubic"}) % 3;
  const size_t outside = node.choice("padding_mode", {"zeros", "border", "reflection"});
  return sample_grid(node[0], node[1], static_cast<Sampling>(mode), static_cast<Outside>(outside),
                     node.flag("align_corners"));
}

Results affine_grid(const NodeView& node) {
  const Value theta = node[0];
  const Shape size = shape_from(node.read_integers(1));
  const Shape extent = part_of(size, 2, size.rank());
  // Each point is (x, y, 1) or (x, y, z, 1), from -1 to 1 across the image.
  std::vector<Value> coordinates;
  for (int axis = extent.rank() - 1; axis >= 0; --axis) {
    const auto count = static_cast<double>(extent[axis]);
    const bool corners = node.flag("align_corners") && count > 1;
    const double step = 2 / (corners ? count - 1 : count);
    const Value line = ops::iota(node.graph, theta.dtype(), extent[axis], corners ? -1 : step / 2 - 1, step);
    coordinates.push_back(ops::broadcast_to(along_axis(line, axis, extent.rank() + 1), joined(extent, {1})));
  }
  coordinates.push_back(ops::full(node.graph, {theta.dtype(), joined(extent, {1})}, 1));
  const Value points =
      ops::reshape(ops::concat(coordinates, extent.rank()), {extent.elements(), extent.rank() + 1});
  return ops::reshape(ops::matmul(points, theta, true), joined(joined({size[0]}, extent), {extent.rank()}));
}

Results align_regions(const NodeView& node) {
  // Before opset 16 there was no such attribute, and no shift.
  const bool shifts = node.has_attribute("coordinate_transformation_mode") || node.opset >= 16;
  const bool half_pixel =
      shifts && node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return roi_align(node[0], node[1], node[2],
                   {.rows = node.integer("output_height", 1),
                    .columns = node.integer("output_width", 1),
                    .scale = node.real("spatial_scale", 1),
                    .samples = node.integer("sampling_ratio", 0),
                    .half_pixel = half_pixel ? 1 : 0,
                    .maximum = node.choice("mode", {"avg", "max"}) == 1 ? 1 : 0});
}

Results deform_conv(const NodeView& node) {
  const Value weights = node[1];
  const Shape kernel = part_of(weights.shape(), 2, weights.rank());
  const int64_t groups = node.integer("offset_group", 1);
  require(node[2].rank() > 1 && node[2].dims()[1] == Dim(groups) * kernel.elements() * kernel.rank(),
          "offsets {} do not fit {} groups and a window of shape {}", node[2].dims(), groups, kernel);
  return deform_convolve(node[0], weights, node[2], node.optional(4), node.optional(3),
                         {.windows = windows_of(node, node[0], kernel), .groups = node.integer("group", 1)});
}

Results col2im(const NodeView& node) {
  const Dims image(node.read_sizes(1));
  const Shape block = shape_from(node.read_integers(2));
  const int axes = block.rank();
  const Shape strides = node.per_axis("strides", axes, 1);
  const Shape dilations = node.per_axis("dilations", axes, 1);
  std::vector<int64_t> pads = node.integers("pads");
  if (pads.empty()) pads.resize(2 * static_cast<size_t>(axes));
  require(std::ssize(pads) == int64_t{2} * axes, "{} pads do not fit a block of shape {}", pads.size(),
          block);
  std::vector<Window> windows;
  for (int axis = 0; axis < axes; ++axis)
    windows.push_back(
        {block[axis], strides[axis], dilations[axis], pads.begin()[axis], pads.begin()[axis + axes]});
  return fold_columns(node[0], image, windows);
}

constexpr Operator image_table[] = {
    {"AffineGrid", wide<affine_grid>, 2, "align_corners"},
    {"AveragePool", average_pool, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Col2Im", col2im, 3, "dilations pads strides"},
    {"DeformConv", deform_conv, 5, "dilations group kernel_shape offset_group pads strides"},
    {"GlobalAveragePool", global_average_pool},
    {"GlobalLpPool", wide<lp_pool<true>>, 1, "p"},
    {"GlobalMaxPool", global_max_pool},
    {"GridSample", grid_sample, 2, "align_corners mode padding_mode"},
    {"LpPool", wide<lp_pool<false>>, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", max_pool, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", max_unpool, 3, "kernel_shape pads strides"},
    {"RoiAlign", align_regions, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
};

}  // namespace

Results average_of_whole_windows(const NodeView& node) {
  return pooled(node, node[0], [](Value x, const PoolAttrs& attrs) {
    PoolAttrs whole = attrs;
    whole.divisor = attrs.rows.size * attrs.columns.size;
    return ops::avg_pool(x, whole);
  });
}

std::span<const Operator> image_operators() { return image_table; }

}  // namespace sprat::onnx

// Pooling, resizing and sampling. PyTorch's images are [N, C, H, W] or [C, H, W]; the primitives' are
// channels-last.
#include <algorithm>
#include <cmath>

#include "import/aten/compose.h"
#include "import/aten/resize.h"
#include "import/lower/movement.h"
#include "import/lower/resize.h"
#include "import/lower/sampling.h"

namespace sprat::aten {
namespace {

Value to_image(Value x) {
  require(x.rank() == 3 || x.rank() == 4, "shape {} is not an image or a batch of images", x.dims());
  return channels_last(ops::with_rank(x, 4));
}

Value from_image(Value image, Value like) {
  const Value y = channels_first(image);
  return ops::reshape(y, part_of(y.dims(), 4 - like.rank(), 4));
}

Item max_pool(Arguments& args) {
  const Value x = args.tensor(0);
  const PoolAttrs attrs = max_pool_windows(args);
  const Value image = to_image(x);
  return Item::List{from_image(ops::max_pool(image, attrs), x),
                    from_image(ops::max_pool_indices(image, attrs), x)};
}

Item average_pool(Arguments& args) {
  const Value x = args.tensor(0);
  PoolAttrs attrs = pool_windows(args);
  attrs.ceil_mode = args.flag(4) ? 1 : 0;
  attrs.count_padding = args.flag(5, true) ? 1 : 0;
  attrs.divisor = args.integer(6, 0);
  return from_image(ops::avg_pool(to_image(x), attrs), x);
}

Item adaptive_average_pool(Arguments& args) {
  const Value x = args.tensor(0);
  const Value image = to_image(x);
  const Shape size = args.per_axis(1, 2);
  require(checked_elements(size) > 0, "an image cannot be pooled to {}", size);
  // A window cannot have an open size.
  if (size == Shape{1, 1} && is_float(x.dtype()) && image.dims().product(1, 3).is_open())
    return from_image(ops::cast(ops::reduce(Reduce::mean, widen(image), 1, 3), x.dtype()), x);
  const int64_t height = image.dims()[1].pinned();
  const int64_t width = image.dims()[2].pinned();
  if (height == size[0] && width == size[1]) return x;
  if (height % size[0] == 0 && width % size[1] == 0) {
    const PoolAttrs attrs = {.rows = {height / size[0], height / size[0]},
                             .columns = {width / size[1], width / size[1]}};
    return from_image(ops::avg_pool(image, attrs), x);
  }
  const Value rows = adaptive_pool(Reduce::mean, widen(image), 1, size[0]);
  return from_image(ops::cast(adaptive_pool(Reduce::mean, rows, 2, size[1]), x.dtype()), x);
}

Item upsample_nearest(Arguments& args) {
  const Value x = args.tensor(0);
  if (const Value y = resize_open(args, 2, Interpolation::nearest, Coordinates::asymmetric)) return y;
  return resize_nearest(x, scalings_of(args, 2), NearestKernel::plain, false);
}

Item upsample_bilinear(Arguments& args) {
  const Value x = args.tensor(0);
  const Coordinates coordinates = args.flag(2) ? Coordinates::align_corners : Coordinates::half_pixel;
  if (const Value y = resize_open(args, 3, Interpolation::bilinear, coordinates)) return y;
  const std::vector<AxisScaling> scalings = scalings_of(args, 3);
  return resize_linear(x, scalings, args.flag(2));
}

// The filter widens as the image shrinks.
template <bool Cubic>
Item upsample_antialiased(Arguments& args) {
  const Value x = args.tensor(0);
  require(x.rank() == 4, "shape {} is not a batch of images", x.dims());
  const Shape size = args.per_axis(1, 2);
  Value y = as_real(x);
  for (const int64_t axis : {3, 2}) {
    const auto inputs = static_cast<double>(x.dims()[axis].pinned());
    const auto outputs = static_cast<double>(size[axis - 2]);
    const double factor = args.real(static_cast<size_t>(axis + 1), 0);
    double step = std::isnormal(factor) && factor > 0 ? 1 / factor : inputs / std::max(outputs, 1.0);
    if (args.flag(2)) step = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
    if (inputs == outputs) continue;
    const Filter filter = {
        .cubic = Cubic, .cubic_a = -0.5, .stretch = std::max(step, 1.0), .drops_outside = true};
    y = filter_along(y, axis, size[axis - 2], filter, [&](int64_t i) {
      return in_precision_of(y, in_precision_of(y, step) * (static_cast<double>(i) + 0.5)) - 0.5;
    });
  }
  return is_float(x.dtype()) ? ops::cast(y, x.dtype()) : saturated(ops::unary(Unary::round, y), x.dtype());
}

Item grid_sample(Arguments& args) {
  const Value x = args.tensor(0);
  const Value grid = args.tensor(1);
  const int64_t mode = args.integer(2);
  const int64_t outside = args.integer(3);
  require(mode >= 0 && mode <= 2 && outside >= 0 && outside <= 2,
          "sampling mode {} or padding mode {} is unknown", mode, outside);
  return sample_grid(x, grid, static_cast<Sampling>(mode), static_cast<Outside>(outside), args.flag(4));
}

template <bool ToDepth>
Item pixel_shuffle(Arguments& args) {
  const Value x = args.tensor(0);
  return shuffle_pixels(x, args.integer(1), ToDepth);
}

constexpr Operator image_table[] = {
    {"aten::_adaptive_avg_pool2d", "out", adaptive_average_pool},
    {"aten::_upsample_bicubic2d_aa", "out", upsample_antialiased<true>},
    {"aten::_upsample_bilinear2d_aa", "out", upsample_antialiased<false>},
    {"aten::avg_pool2d", "out", average_pool},
    {"aten::grid_sampler_2d", "out", grid_sample},
    {"aten::max_pool2d_with_indices", "out", max_pool},
    {"aten::pixel_shuffle", "out", pixel_shuffle<false>},
    {"aten::pixel_unshuffle", "out", pixel_shuffle<true>},
    {"aten::upsample_bilinear2d", "vec_out", upsample_bilinear},
    {"aten::upsample_nearest2d", "vec_out", upsample_nearest},
};

}  // namespace

Value adaptive_pool(Reduce kind, Value x, int64_t axis, int64_t outputs) {
  const int64_t inputs = x.shape()[axis];
  std::vector<Value> results;
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t first = i * inputs / outputs;
    const Value window = ops::slice_axis(x, axis, first, ceil_div((i + 1) * inputs, outputs) - first);
    results.push_back(ops::reduce(kind, window, axis, axis + 1));
  }
  return ops::concat(results, axis);
}

PoolAttrs pool_windows(const Arguments& args) {
  const Shape sizes = args.per_axis(1, 2);
  const Shape strides = args.per_axis(2, 2, sizes);
  const Shape padding = args.per_axis(3, 2, Shape{0});
  return {.rows = {sizes[0], strides[0], 1, padding[0], padding[0]},
          .columns = {sizes[1], strides[1], 1, padding[1], padding[1]}};
}

PoolAttrs max_pool_windows(const Arguments& args) {
  PoolAttrs attrs = pool_windows(args);
  const Shape dilations = args.per_axis(4, 2, Shape{1});
  attrs.rows.dilation = dilations[0];
  attrs.columns.dilation = dilations[1];
  attrs.ceil_mode = args.flag(5) ? 1 : 0;
  return attrs;
}

std::span<const Operator> image_operators() { return image_table; }

}  // namespace sprat::aten

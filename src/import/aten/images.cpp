// Pooling, resizing and sampling. PyTorch's images are [N, C, H, W] or [C, H, W]; the primitives' are
// channels-last.
#include <algorithm>
#include <cmath>

#include "import/aten/compose.h"
#include "import/aten/resize.h"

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
  return resize_nearest(x, scalings_of(args, 2), NearestKernel::plain, false);
}

Item upsample_bilinear(Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<AxisScaling> scalings = scalings_of(args, 3);
  return resize_linear(x, scalings, args.flag(2));
}

// A filter for antialiasing: how far it reaches, and its weight at a distance.
struct Filter {
  double radius;
  double (*weight)(double distance);
};

constexpr Filter triangle = {1, [](double x) { return std::max(0.0, 1 - x); }};
constexpr Filter cubic = {2, [](double x) {
                            constexpr double a = -0.5;
                            if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
                            return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
                          }};

// Each output is a weighted sum of the inputs under the filter, which widens as the image shrinks.
Value filter_axis(Value x, int64_t axis, int64_t outputs, double step, const Filter& filter) {
  // PyTorch finds the centre in the tensor's own precision, which shows along a long axis.
  const auto rounded = [&](double number) -> double {
    return x.dtype() == DType::float32 ? static_cast<float>(number) : number;
  };
  const int64_t inputs = x.shape()[axis];
  const double stretch = std::max(step, 1.0);
  const double reach = filter.radius * stretch;
  const auto taps = static_cast<int64_t>(std::min(2 * std::ceil(reach) + 1, static_cast<double>(inputs)));
  constexpr int64_t most_weights = 1 << 24;
  require(inputs > 0 && outputs > 0 && outputs <= most_weights / taps,
          "axis {} of shape {} cannot be resized to {}", axis, x.shape(), outputs);
  x.graph().charge_table(static_cast<double>(outputs * taps));
  std::vector<int64_t> positions;
  std::vector<double> weights;
  for (int64_t i = 0; i < outputs; ++i) {
    const double centre = rounded(rounded(step) * (static_cast<double>(i) + 0.5));
    const auto first =
        static_cast<int64_t>(std::clamp(centre - reach + 0.5, 0.0, static_cast<double>(inputs)));
    const auto end = static_cast<int64_t>(std::clamp(centre + reach + 0.5, 0.0, static_cast<double>(inputs)));
    double total = 0;
    for (int64_t at = first; at < first + taps; ++at) {
      positions.push_back(std::clamp<int64_t>(at, 0, std::max<int64_t>(end - 1, 0)));
      weights.push_back(at < end ? filter.weight(std::abs(static_cast<double>(at) - centre + 0.5) / stretch)
                                 : 0);
      total += weights.back();
    }
    for (double& weight : std::span(weights).last(static_cast<size_t>(taps)))
      weight = total == 0 ? 0 : weight / total;
  }
  return blend_along(x, axis, outputs, positions, weights);
}

template <const Filter& Shaped>
Item upsample_antialiased(Arguments& args) {
  const Value x = args.tensor(0);
  require(x.rank() == 4, "shape {} is not a batch of images", x.shape());
  const Shape size = args.per_axis(1, 2);
  Value y = as_real(x);
  for (const int64_t axis : {3, 2}) {
    const auto inputs = static_cast<double>(x.shape()[axis]);
    const auto outputs = static_cast<double>(size[axis - 2]);
    const double factor = args.real(static_cast<size_t>(axis + 1), 0);
    double step = std::isnormal(factor) && factor > 0 ? 1 / factor : inputs / std::max(outputs, 1.0);
    if (args.flag(2)) step = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
    if (inputs != outputs) y = filter_axis(y, axis, size[axis - 2], step, Shaped);
  }
  return is_float(x.dtype()) ? ops::cast(y, x.dtype()) : saturated(ops::unary(Unary::round, y), x.dtype());
}

// `grid_sampler_2d`. Positions are float tensors of shape [N, H, W, 1].
class GridSampler {
 public:
  enum class Outside : int64_t { zeros, border, reflection };

  GridSampler(Value image, Outside outside, bool align_corners)
      : image_(image), outside_(outside), align_corners_(align_corners) {}

  // From the grid's [-1, 1] to pixels.
  Value in_pixels(Value coordinate, int64_t axis) const {
    const int64_t size = image_.shape()[axis];
    return align_corners_ ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Value brought_inside(Value position, int64_t axis) const {
    if (outside_ == Outside::zeros) return position;
    const auto size = static_cast<double>(image_.shape()[axis]);
    const double edge = align_corners_ ? 0 : -0.5;
    const double span = align_corners_ ? size - 1 : size;
    if (outside_ == Outside::reflection && span > 0) {
      const Value phase = ops::binary(Binary::remainder, position - edge, 2 * span);
      position = (span + edge) - ops::unary(Unary::abs, phase - span);
    }
    return ops::clamp(position, {0, size - 1});
  }

  // The pixels at whole positions, and zeros for those outside.
  Value pixels(Value row, Value column) const {
    const Shape& shape = image_.shape();
    const Value kept_row = ops::clamp(row, {0, static_cast<double>(shape[1] - 1)});
    const Value kept_column = ops::clamp(column, {0, static_cast<double>(shape[2] - 1)});
    const Value inside =
        ops::binary(Binary::equal, row, kept_row) & ops::binary(Binary::equal, column, kept_column);
    const Value batch = along_axis(ops::iota(row.graph(), DType::int64, shape[0]), 0, 4);
    const Value index = (batch * shape[1] + ops::cast(kept_row, DType::int64)) * shape[2] +
                        ops::cast(kept_column, DType::int64);
    const Value table = ops::reshape(image_, {shape.product(0, 3), shape[3]});
    const Value found = ops::gather(table, ops::reshape(index, part_of(index.shape(), 0, 3)), {});
    return ops::where(inside, found, number_like(found, 0));
  }

  Value nearest(Value row, Value column) const {
    const Value whole_row = ops::unary(Unary::round, brought_inside(row, 1));
    return pixels(whole_row, ops::unary(Unary::round, brought_inside(column, 2)));
  }

  Value interpolated(Value row, Value column, bool bicubic) const {
    const Taps rows = taps(row, 1, bicubic);
    const Taps columns = taps(column, 2, bicubic);
    Value sum;
    for (const auto& [y, row_weight] : rows) {
      for (const auto& [x, column_weight] : columns) {
        const Value weight = row_weight * column_weight;
        const Value term = pixels(y, x) * weight;
        sum = sum ? sum + term : term;
      }
    }
    return sum;
  }

 private:
  using Taps = std::vector<std::pair<Value, Value>>;  // Whole positions and their weights.

  // Bilinear brings the position inside, and bicubic each of its taps.
  Taps taps(Value position, int64_t axis, bool bicubic) const {
    if (!bicubic) position = brought_inside(position, axis);
    const Value whole = ops::unary(Unary::floor, position);
    const Value t = position - whole;
    if (!bicubic) return {{whole, 1 - t}, {whole + 1, t}};
    constexpr double a = -0.75;
    const auto inner = [](Value x) { return (x * (a + 2) - (a + 3)) * x * x + 1; };
    const auto outer = [](Value x) { return ((x * a - 5 * a) * x + 8 * a) * x - 4 * a; };
    const auto at = [&](int offset) { return brought_inside(whole + offset, axis); };
    return {{at(-1), outer(t + 1)}, {at(0), inner(t)}, {at(1), inner(1 - t)}, {at(2), outer(2 - t)}};
  }

  Value image_;
  Outside outside_;
  bool align_corners_;
};

Item grid_sample(Arguments& args) {
  const Value x = args.tensor(0);
  const Value image = to_image(as_real(x));
  const Value grid = ops::cast(args.tensor(1), image.dtype());
  require(x.rank() == 4 && grid.rank() == 4 && grid.shape()[0] == x.shape()[0] && grid.shape()[3] == 2,
          "grid {} does not fit the images {}", grid.shape(), x.shape());
  const int64_t mode = args.integer(2);
  const int64_t outside = args.integer(3);
  require(mode >= 0 && mode <= 2 && outside >= 0 && outside <= 2,
          "sampling mode {} or padding mode {} is unknown", mode, outside);
  const GridSampler sampler(image, static_cast<GridSampler::Outside>(outside), args.flag(4));
  const Value row = sampler.in_pixels(ops::slice_axis(grid, 3, 1, 1), 1);
  const Value column = sampler.in_pixels(ops::slice_axis(grid, 3, 0, 1), 2);
  const Value y = mode == 1 ? sampler.nearest(row, column) : sampler.interpolated(row, column, mode == 2);
  return ops::cast(channels_first(y), x.dtype());
}

template <bool Inverse>
Item pixel_shuffle(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t r = args.integer(1);
  const int first = x.rank() - 3;
  const int64_t batch = part_of(x.shape(), 0, first).elements();
  const int64_t c = x.shape()[first];
  const int64_t h = x.shape()[first + 1];
  const int64_t w = x.shape()[first + 2];
  require(r > 0 && r <= max_elements && (Inverse ? h % r == 0 && w % r == 0 : c % (r * r) == 0),
          "shape {} does not divide by a factor of {}", x.shape(), r);
  const Value moved =
      Inverse ? ops::transpose(ops::reshape(x, {batch, c, h / r, r, w / r, r}), {0, 1, 3, 5, 2, 4})
              : ops::transpose(ops::reshape(x, {batch, c / (r * r), r, r, h, w}), {0, 1, 4, 2, 5, 3});
  const Shape image = Inverse ? Shape{c * r * r, h / r, w / r} : Shape{c / (r * r), h * r, w * r};
  return ops::reshape(moved, spliced(x.shape(), first, x.rank(), image));
}

constexpr Operator image_table[] = {
    {"aten::_adaptive_avg_pool2d", "out", adaptive_average_pool},
    {"aten::_upsample_bicubic2d_aa", "out", upsample_antialiased<cubic>},
    {"aten::_upsample_bilinear2d_aa", "out", upsample_antialiased<triangle>},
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

Value blend_along(Value x, int64_t axis, int64_t outputs, const std::vector<int64_t>& positions,
                  const std::vector<double>& weights) {
  Graph& graph = x.graph();
  const int64_t taps = std::ssize(positions) / outputs;
  const Value seen = ops::gather(x, graph.constant({outputs, taps}, positions), {.axis = axis});
  const Shape broadcast = spliced(filled_shape(x.rank(), 1), axis, axis + 1, {outputs, taps});
  return ops::reduce_axes(Reduce::sum, seen * ops::cast(graph.constant(broadcast, weights), x.dtype()),
                          {axis + 1}, false);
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

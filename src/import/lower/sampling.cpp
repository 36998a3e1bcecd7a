#include "import/lower/sampling.h"

#include <utility>

#include "import/lower/compose.h"

namespace sprat::lower {
namespace {

// Positions are float tensors of shape [N, H, W, 1].
class GridSampler {
 public:
  GridSampler(Value image, Outside outside, bool align_corners)
      : image_(image), outside_(outside), align_corners_(align_corners) {}

  // From the grid's [-1, 1] to pixels.
  Value in_pixels(Value coordinate, int64_t axis) const {
    const int64_t size = image_.dims()[axis].pinned();
    return align_corners_ ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Value brought_inside(Value position, int64_t axis) const {
    if (outside_ == Outside::zeros) return position;
    const auto size = static_cast<double>(image_.dims()[axis].pinned());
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
    const Dims& shape = image_.dims();
    const int64_t rows = shape[1].pinned();
    const int64_t columns = shape[2].pinned();
    const Value kept_row = ops::clamp(row, {0, static_cast<double>(rows - 1)});
    const Value kept_column = ops::clamp(column, {0, static_cast<double>(columns - 1)});
    const Value inside =
        ops::binary(Binary::equal, row, kept_row) & ops::binary(Binary::equal, column, kept_column);
    const Value batch = along_axis(ops::iota(row.graph(), DType::int64, shape[0]), 0, 4);
    const Value index =
        (batch * rows + ops::cast(kept_row, DType::int64)) * columns + ops::cast(kept_column, DType::int64);
    const Value table = ops::reshape(image_, {shape.product(0, 3), shape[3]});
    const Value found = ops::gather(table, ops::reshape(index, part_of(index.dims(), 0, 3)), {});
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

}  // namespace

Value sample_grid(Value x, Value grid, Sampling mode, Outside outside, bool align_corners) {
  require(x.rank() == 4 && grid.rank() == 4 && grid.dims()[0] == x.dims()[0] && grid.dims()[3] == 2,
          "grid {} does not fit the images {}", grid.dims(), x.dims());
  const Value image = channels_last(as_real(x));
  grid = ops::cast(grid, image.dtype());
  const GridSampler sampler(image, outside, align_corners);
  const Value row = sampler.in_pixels(ops::slice_axis(grid, 3, 1, 1), 1);
  const Value column = sampler.in_pixels(ops::slice_axis(grid, 3, 0, 1), 2);
  const Value y = mode == Sampling::nearest ? sampler.nearest(row, column)
                                            : sampler.interpolated(row, column, mode == Sampling::bicubic);
  return ops::cast(channels_first(y), x.dtype());
}

Value deform_convolve(Value x, Value weights, Value offsets, Value mask, Value bias,
                      const Geometry& geometry) {
  const int axes = x.rank() - 2;
  require(axes > 0 && axes <= 3 && axes == std::ssize(geometry.windows) && weights.rank() == x.rank() &&
              offsets.rank() == x.rank(),
          "weights {} and offsets {} do not fit the input {}", weights.dims(), offsets.dims(), x.dims());
  Graph& graph = x.graph();
  const Shape kernel = part_of(weights.shape(), 2, x.rank());
  std::vector<Window> windows = geometry.windows;
  Dims result;
  for (int axis = 0; axis < axes; ++axis) {
    windows[static_cast<size_t>(axis)].size = kernel[axis];
    result.push_back(window_positions(windows[static_cast<size_t>(axis)], x.dims()[axis + 2]));
  }
  const Dim batch = x.dims()[0];
  const Dim channels = x.dims()[1];
  const int64_t taps = kernel.elements();
  const Dim groups = offsets.dims()[1] / (taps * axes);
  require(groups > 0 && channels % groups == 0 &&
              offsets.dims() == joined({batch, groups * taps * axes}, result) &&
              (!mask || mask.dims() == joined({batch, groups * taps}, result)),
          "offsets {}, or the mask, do not fit {} taps of {} channels and a result of shape {}",
          offsets.dims(), taps, channels, result);

  // One zero before each axis and two after it serve every position, once that is clamped to [-1, size].
  const Value image =
      ops::pad(ops::move_axis(as_real(x), 1, axes + 1), joined(joined({0}, filled_shape(axes, 1)), {0}),
               joined(joined({0}, filled_shape(axes, 2)), {0}));
  const DType dtype = image.dtype();
  const Value table = ops::reshape(image, {image.dims().product(0, axes + 1) * groups, channels / groups});
  const Dims strides = dense_strides(with_dim(image.dims(), axes + 1, groups));
  // Each of what follows is [N, places, taps, groups].
  const auto arranged = [&](Value field) {
    return ops::transpose(ops::reshape(ops::cast(field, dtype), {batch, groups, taps, result.elements()}),
                          {0, 3, 2, 1});
  };
  const auto counting = [&](const Dims& shape, int axis, int64_t start, int64_t step) {
    return flattened(
        ops::broadcast_to(along_axis(ops::iota(graph, dtype, shape[axis], start, step), axis, axes), shape));
  };
  Value row = along_axis(ops::iota(graph, DType::int64, batch), 0, 4);
  row = row * size_like(row, strides[0]) + along_axis(ops::iota(graph, DType::int64, groups), 3, 4);
  std::vector<std::pair<Dim, Value>> corners = {
      {0, mask ? arranged(mask) : Value()}};  // Rows on, and weights.
  const Value by_axis = ops::reshape(offsets, {batch, groups * taps, axes, result.elements()});
  for (int axis = 0; axis < axes; ++axis) {
    const Window& window = windows[static_cast<size_t>(axis)];
    Value position = along_axis(counting(result, axis, -window.pad_before, window.stride), 1, 4) +
                     along_axis(counting(kernel, axis, 0, window.dilation), 2, 4) +
                     arranged(ops::slice_axis(by_axis, 2, axis, 1));
    position = ops::binary(Binary::minimum, ops::clamp(position, {.min = -1}),
                           size_like(position, x.dims()[axis + 2]));
    const Value whole = ops::unary(Unary::floor, position);
    const Value share = position - whole;
    row = row + (ops::cast(whole, DType::int64) + 1) * size_like(row, strides[axis + 1]);
    for (const auto& [distance, weight] : std::exchange(corners, {})) {
      corners.emplace_back(distance, weight ? weight * (1 - share) : 1 - share);
      corners.emplace_back(distance + strides[axis + 1], weight ? weight * share : share);
    }
  }
  Value blend;
  for (const auto& [distance, weight] : corners) {
    const Value term = ops::gather(table, row + size_like(row, distance), {}) * with_new_axis(weight, 4);
    blend = blend ? blend + term : term;
  }

  // The taps of a place are one row of an image, which a window of that width sums.
  const Dim outputs = weights.dims()[0];
  const Value filters =
      channels_last(ops::reshape(ops::cast(weights, dtype), {outputs, weights.dims()[1], 1, taps}));
  const Value y = ops::conv(ops::reshape(blend, {batch, result.elements(), taps, channels}),
                            {filters, bias ? ops::cast(bias, dtype) : bias}, {.groups = geometry.groups});
  return ops::cast(ops::move_axis(ops::reshape(y, spliced(y.dims(), 1, 3, result)), axes + 1, 1), x.dtype());
}

}  // namespace sprat::lower

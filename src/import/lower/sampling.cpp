#include "import/lower/sampling.h"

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

}  // namespace sprat::lower

// torchvision's operators.
#include <cmath>
#include <limits>

#include "import/lower/detection.h"
#include "import/lower/sampling.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

Value larger(Value a, Value b) { return ops::binary(Binary::maximum, a, b); }

// (boxes, scores, threshold)
Item suppress(Arguments& args) {
  const Value boxes = ops::cast(args.tensor(0), DType::float32);
  const Value scores = ops::cast(args.tensor(1), DType::float32);
  require(boxes.rank() == 2 && boxes.dims()[1] == 4 && scores.rank() == 1,
          "shapes {} and {} are not boxes and their scores", boxes.dims(), scores.dims());
  // A box whose corners are the wrong way round overlaps nothing here.
  const Value first = ops::slice_axis(boxes, 1, 0, 2);
  const Value corners = ops::concat({first, larger(first, ops::slice_axis(boxes, 1, 2, 2))}, 1);
  // Overlaps are float32, and are compared with a float64.
  Value threshold = args[2].as_tensor(args.graph, DType::float32);
  if (threshold.is_constant() && static_cast<float>(args.real(2)) > args.real(2))
    threshold = args.graph.scalar(std::nextafter(static_cast<float>(args.real(2)), -HUGE_VALF));
  const Value kept = non_max_suppression(ops::with_rank(corners, 3), ops::with_rank(scores, 3),
                                         scores.dims()[0], threshold, {});
  return without_axis(ops::slice_axis(kept, 1, 2, 1), 1);
}

// Regions. Their operators start with (x, regions, scale, rows, columns), and a region is an image's number
// and a box.

struct Regions {
  explicit Regions(const Arguments& args)
      : x(args.tensor(0)),
        all(args.tensor(1)),
        scale(args.real(2)),
        rows(args.integer(3)),
        columns(args.integer(4)) {
    require(x.rank() == 4 && is_float(x.dtype()) && all.rank() == 2 && all.dims()[1] == 5 && rows > 0 &&
                columns > 0,
            "shapes {} and {} are not images and regions of them", x.dims(), all.dims());
  }

  Value column(int64_t index) const { return ops::slice_axis(all, 1, index, 1); }
  Value images() const { return ops::cast(column(0), DType::int64); }

  Value aligned(int64_t samples, bool half_pixel) const {
    return roi_align(x, ops::slice_axis(all, 1, 1, 4), without_axis(images(), 1),
                     {rows, columns, scale, std::max<int64_t>(samples, 0), half_pixel});
  }

  Value x;
  Value all;
  double scale;
  int64_t rows;
  int64_t columns;
};

Item align_regions(Arguments& args) { return Regions(args).aligned(args.integer(5), args.flag(6)); }

// Each bin takes channels of its own: from [regions, C * rows * columns, rows, columns] to C channels.
Value position_sensitive(Value pooled) {
  const Dims& shape = pooled.dims();
  const Dim bins = shape[2] * shape[3];
  require(shape[1] % bins == 0, "{} channels do not divide among {} bins", shape[1], bins);
  return ops::strided(pooled, {shape[0], shape[1] / bins, shape[2], shape[3]},
                      {shape[1] * bins, bins * bins, shape[3] * (bins + 1), bins + 1});
}

// The second results are for training.
Item align_by_position(Arguments& args) {
  return Item::List{position_sensitive(Regions(args).aligned(args.integer(5), true)), {}};
}

// The whole pixels of each bin along one axis, shaped to broadcast as [regions, rows, columns].
struct Bins {
  // A box of `roi_pool` includes its last pixel. That of `ps_roi_pool` does not, and never holds an image's.
  Bins(const Regions& regions, bool of_rows, int64_t last_included) {
    const auto pixel = [&](int64_t index) {
      const Value place = as_real(regions.column(index + (of_rows ? 1 : 0))) * regions.scale;
      const Value whole = ops::unary(Unary::trunc, place);
      // Halves go away from zero.
      return whole + ops::unary(Unary::trunc, (place - whole) * 2);
    };
    const int64_t count = of_rows ? regions.rows : regions.columns;
    const Value first = pixel(1);
    const Value each = ops::clamp(pixel(3) - first + last_included, {.min = 1}) / count;
    const Value limit = size_like(first, regions.x.dims()[of_rows ? 2 : 3] - 1 + last_included);
    const auto edge = [&](Unary rounding, int64_t from) {
      const Value place =
          ops::unary(rounding, ops::iota(each.graph(), each.dtype(), count, from) * each) + first;
      const Value inside = ops::binary(Binary::minimum, ops::clamp(place, {.min = 0}), limit);
      return with_new_axis(ops::cast(inside, DType::int64), of_rows ? 2 : 1);
    };
    start = edge(Unary::floor, 0);
    end = edge(Unary::ceil, 1);
  }

  Value length() const { return end - start; }

  Value start;
  Value end;
};

// `pixels` is [regions, rows, columns, C].
Value zero_where_empty(Value pixels, const Bins& rows, const Bins& columns) {
  const Value is_empty =
      ops::binary(Binary::less, ops::binary(Binary::minimum, rows.length(), columns.length()), 1);
  return channels_first(ops::where(with_new_axis(is_empty, 3), number_like(pixels, 0), pixels));
}

// The largest value in a run of pixels is that of two runs whose length is a power of two, which overlap. So
// this puts the maxima of all such runs along `axis` after each other, and says which two make up each bin.
Value with_maxima_of_runs(Value x, int64_t axis, const Bins& bins, std::array<Value, 2>& places) {
  const Dim size = x.dims()[axis];
  std::vector<Value> levels = {x};
  Value offset = number_like(bins.start, 0);
  Value run = number_like(bins.start, 1);
  for (int64_t half = 1; 2 * half <= size; half *= 2) {
    const Value last = levels.back();
    const Value later = ops::concat(
        {ops::slice_axis(last, axis, half, size - half), ops::slice_axis(last, axis, size - half, half)},
        axis);
    levels.push_back(larger(last, later));
    const Value fits = ops::cast(
        ops::binary(Binary::greater_equal, bins.length(), number_like(run, 2 * half)), DType::int64);
    offset = offset + fits * size_like(fits, size);
    run = run + fits * half;
  }
  places = {offset + ops::binary(Binary::minimum, bins.start, size_like(run, size - 1)),
            offset + larger(bins.end - run, number_like(run, 0))};
  return ops::concat(levels, axis);
}

// From [N, H, W, C] to [regions, rows, columns, C].
Value pixels_at(Value x, const Regions& regions, Value row, Value column) {
  const Value image = with_new_axis(regions.images(), 2);
  const Value places = (image * size_like(row, x.dims()[1]) + row) * size_like(row, x.dims()[2]) + column;
  return ops::gather(ops::reshape(x, {x.dims().product(0, 3), x.dims()[3]}), places, {});
}

Item pool_regions(Arguments& args) {
  const Regions regions(args);
  const Bins rows(regions, true, 1);
  const Bins columns(regions, false, 1);
  const Value x = channels_last(regions.x);
  // NaN is never the largest here.
  const Value numbers = ops::where(ops::binary(Binary::greater, x, -std::numeric_limits<float>::max()), x,
                                   number_like(x, -std::numeric_limits<float>::max()));
  std::array<Value, 2> ys;
  std::array<Value, 2> xs;
  const Value table = with_maxima_of_runs(with_maxima_of_runs(numbers, 1, rows, ys), 2, columns, xs);
  const auto along_row = [&](Value y) {
    return larger(pixels_at(table, regions, y, xs[0]), pixels_at(table, regions, y, xs[1]));
  };
  const Value upper = along_row(ys[0]);
  return Item::List{zero_where_empty(larger(upper, along_row(ys[1])), rows, columns), {}};
}

// A bin's sum is a difference of running sums, which are float64 so that nothing is lost in that.
Item pool_by_position(Arguments& args) {
  const Regions regions(args);
  const Bins rows(regions, true, 0);
  const Bins columns(regions, false, 0);
  const Value x = ops::cast(channels_last(regions.x), DType::float64);
  const Value sums = ops::pad(ops::cumsum(ops::cumsum(x, 1), 2), {0, 1, 1, 0}, {0, 0, 0, 0});
  const auto above = [&](Value y) {
    const Value right = pixels_at(sums, regions, y, columns.end);
    return right - pixels_at(sums, regions, y, columns.start);
  };
  const Value lower = above(rows.end);
  const Value total = lower - above(rows.start);
  const Value means = total / with_new_axis(ops::cast(rows.length() * columns.length(), DType::float64), 3);
  return Item::List{position_sensitive(ops::cast(zero_where_empty(means, rows, columns), regions.x.dtype())),
                    {}};
}

// (x, weights, offsets, mask, bias, two strides, two paddings, two dilations, groups, offset groups,
// use_mask)
Item deformable_convolution(Arguments& args) {
  const Value weights = args.tensor(1);
  require(weights.rank() == 4, "shape {} is not that of a convolution's weights", weights.dims());
  Geometry geometry = {.groups = args.integer(11)};
  for (size_t i = 0; i < 2; ++i) {
    geometry.windows.push_back({weights.shape()[2 + static_cast<int>(i)], args.integer(5 + i),
                                args.integer(9 + i), args.integer(7 + i), args.integer(7 + i)});
  }
  return deform_convolve(args.tensor(0), weights, args.tensor(2), args.flag(13) ? args.tensor(3) : Value(),
                         args.tensor(4), geometry);
}

constexpr Entry vision_table[] = {
    {"torchvision::nms", suppress},
    {"torchvision::roi_align", align_regions},
    {"torchvision::roi_pool", pool_regions},
    {"torchvision::ps_roi_align", align_by_position},
    {"torchvision::ps_roi_pool", pool_by_position},
    {"torchvision::deform_conv2d", deformable_convolution},
};

}  // namespace

std::span<const Entry> vision_entries() { return vision_table; }

}  // namespace sprat::torchscript

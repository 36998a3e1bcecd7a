// Pooling, resizing and padding.
#include <cmath>

#include "import/aten/resize.h"
#include "import/lower/resize.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

// Runs an operator on images for a sequence, as an image of one row. From argument 1 on, each of `across` is
// put before the number for the sequence's own axis.
Item on_one_row(Arguments& args, std::string_view name, std::initializer_list<int64_t> across) {
  const Value x = args.tensor(0);
  Item::List items = {with_new_axis(x, x.rank() - 1)};
  for (size_t i = 1; i < args.size(); ++i) {
    const bool spatial = i <= across.size() && !args.integers(i).empty();
    items.push_back(spatial ? list_of({across.begin()[i - 1], args.integers(i)[0]}) : args[i]);
  }
  const auto flat = [&](const Item& y) {
    return ops::reshape(y.tensor(), with_dim(x.shape(), x.rank() - 1, y.tensor().shape().back()));
  };
  const Item result = compose(args.graph, name, items);
  return result.is_list() ? Item(Item::List{flat(result.list()[0]), flat(result.list()[1])}) : flat(result);
}

Item max_pool(Arguments& args) { return delegate("aten::max_pool2d_with_indices.out", args).list()[0]; }
Item max_pool_1d(Arguments& args) { return on_one_row(args, "max_pool2d", {1, 1, 0, 1}); }
Item max_pool_1d_with_indices(Arguments& args) {
  return on_one_row(args, "max_pool2d_with_indices", {1, 1, 0, 1});
}
Item average_pool_1d(Arguments& args) { return on_one_row(args, "avg_pool2d", {1, 1, 0}); }
Item adaptive_average_pool_1d(Arguments& args) { return on_one_row(args, "adaptive_avg_pool2d", {1}); }

// The last axis goes first, so that of equal values the first in row-major order gives the position.
// Of NaNs, the last does.
template <int Axes>
Item adaptive_max_pool(Arguments& args) {
  Value x = args.tensor(0);
  const Shape size = args.per_axis(1, Axes);
  require(x.rank() > Axes && checked_elements(size) > 0, "shape {} cannot be pooled to {}", x.shape(), size);
  const Shape strides = dense_strides(x.shape());
  const Shape plane = part_of(x.shape(), x.rank() - Axes, x.rank());
  const Value places = ops::reshape(ops::iota(args.graph, DType::int64, plane.elements()), plane);
  Value last_nan = ops::where(ops::unary(Unary::is_nan, x), places, number_like(places, -1));
  Value positions;
  for (int i = Axes - 1; i >= 0; --i) {
    const int axis = x.rank() - Axes + i;
    const Value starts = ops::iota(args.graph, DType::int64, size[i], 0, x.shape()[axis]) / size[i];
    const Value found = adaptive_pool(Reduce::argmax, x, axis, size[i]) + along_axis(starts, axis, x.rank());
    positions =
        positions ? ops::gather_elements(positions, found, {.axis = axis}) + found * strides[axis] : found;
    x = adaptive_pool(Reduce::max, x, axis, size[i]);
    last_nan = adaptive_pool(Reduce::max, last_nan, axis, size[i]);
  }
  return Item::List{x, ops::where(ops::unary(Unary::is_nan, x), last_nan, positions)};
}

// PyTorch takes its channels-last kernel for small images too, and for no fewer than four channels.
NearestKernel nearest_kernel(const Arguments& args, const std::vector<AxisScaling>& scalings, bool exact) {
  constexpr int64_t most_rows_and_columns = 128;
  const Value x = args.tensor(0);
  if (x.rank() == 3) return NearestKernel::generic;
  if (args.first_is_quantized) return NearestKernel::plain;
  if (x.rank() == 4 && scalings[0].outputs + scalings[1].outputs <= most_rows_and_columns)
    return NearestKernel::channels_last;
  if (x.dims()[1] < 4) return NearestKernel::generic;
  if (args.first_has_known_layout)
    return args.first_is_channels_last ? NearestKernel::channels_last : NearestKernel::generic;
  for (int axis = 2; axis < x.rank() && !exact; ++axis) {
    const AxisScaling& scaling = scalings[static_cast<size_t>(axis - 2)];
    if (nearest_positions(NearestKernel::channels_last, false, x, axis, scaling) !=
        nearest_positions(NearestKernel::plain, false, x, axis, scaling)) {
      fail(
          Code::unsupported,
          "with a scale factor of {}, PyTorch's pixels depend on the memory format, which is not known here. "
          "Add .contiguous() before it, or recompute_scale_factor=True, and save the model again",
          scaling.factor);
    }
  }
  return NearestKernel::generic;
}

template <bool Exact>
Item nearest(Arguments& args) {
  const Value x = args.tensor(0);
  constexpr Coordinates coordinates = Exact ? Coordinates::half_pixel : Coordinates::asymmetric;
  if (const Value y = resize_open(args, 2, Interpolation::nearest, coordinates)) return y;
  const std::vector<AxisScaling> scalings = scalings_of(args, 2);
  const NearestKernel kernel = nearest_kernel(args, scalings, Exact);
  const bool keeps_size =
      std::ranges::equal(scalings, part_of(x.dims(), 2, x.rank()).pinned(), {}, &AxisScaling::outputs);
  if (kernel == NearestKernel::plain && keeps_size) return x;
  return resize_nearest(x, scalings, kernel, Exact);
}

// Each output weighs the four inputs around it, and those beyond an edge are the edge.
Value cubic_along(Value x, int axis, const AxisScaling& scaling, bool align_corners) {
  const auto inputs = static_cast<double>(x.dims()[axis].pinned());
  const auto outputs = static_cast<double>(scaling.outputs);
  double step = scaling.factor > 0 ? scaling.step() : inputs / outputs;
  if (align_corners) step = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
  step = in_precision_of(x, step);
  return filter_along(x, axis, scaling.outputs, {.cubic = true}, [&](int64_t i) {
    const auto index = static_cast<double>(i);
    return in_precision_of(x, align_corners ? index * step : (index + 0.5) * step - 0.5);
  });
}

std::vector<AxisScaling> image_scalings(const Arguments& args) {
  require(args.tensor(0).rank() == 4, "shape {} is not a batch of images", args.tensor(0).dims());
  return scalings_of(args, 3);
}

// PyTorch has fixed-point kernels for bytes, which round after each axis and differ from CPU to CPU.
Item bicubic(Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<AxisScaling> scalings = image_scalings(args);
  Value y = as_real(x);
  for (const int axis : {3, 2}) {
    y = cubic_along(y, axis, scalings[static_cast<size_t>(axis - 2)], args.flag(2));
    if (!is_float(x.dtype())) y = as_real(saturated(ops::unary(Unary::round, y), x.dtype()));
  }
  return ops::cast(y, x.dtype());
}

template <Spelling Name>
Item antialiased(Arguments& args) {
  const std::vector<AxisScaling> scalings = image_scalings(args);
  const Item size = list_of({scalings[0].outputs, scalings[1].outputs});
  return call(args.graph, Name.text, {args[0], size, args[2], scalings[0].factor, scalings[1].factor});
}

Item channel_shuffle(Arguments& args) {
  const Value x = args.tensor(0);
  const int64_t groups = args.integer(1);
  require(x.rank() > 1 && groups > 0 && x.shape()[1] % groups == 0, "shape {} does not divide into {} groups",
          x.shape(), groups);
  return ops::reshape(
      ops::move_axis(ops::reshape(x, spliced(x.shape(), 1, 2, {groups, x.shape()[1] / groups})), 1, 2),
      x.shape());
}

Value wrapped_around(Value x, const std::vector<int64_t>& amounts) {
  require(amounts.size() % 2 == 0 && std::ssize(amounts) / 2 <= x.rank(), "the padding does not fit shape {}",
          x.shape());
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const int64_t axis = x.rank() - 1 - static_cast<int64_t>(i / 2);
    // A negative amount cuts, and what is left wraps around.
    const Shape none = filled_shape(x.rank(), 0);
    x = ops::pad(x, with_dim(none, axis, std::min<int64_t>(amounts[i], 0)),
                 with_dim(none, axis, std::min<int64_t>(amounts[i + 1], 0)));
    const int64_t before = std::max<int64_t>(amounts[i], 0);
    const Value front = ops::slice_axis(x, axis, x.shape()[axis] - before, before);
    x = ops::concat({front, x, ops::slice_axis(x, axis, 0, std::max<int64_t>(amounts[i + 1], 0))}, axis);
  }
  return x;
}

// (x, amounts, mode, value)
Item pad(Arguments& args) {
  const std::string mode = args.has(2) ? args[2].text() : "constant";
  if (mode == "constant") return call(args.graph, "aten::constant_pad_nd.out", {args[0], args[1], args[3]});
  if (mode == "circular") return wrapped_around(args.tensor(0), args.integers(1));
  require(mode == "reflect" || mode == "replicate", "'{}' is no mode of padding", printable(mode));
  return delegate(mode == "reflect" ? "aten::reflection_pad2d.out" : "aten::replication_pad2d.out", args);
}

constexpr Entry image_table[] = {
    {"max_pool1d", max_pool_1d},
    {"max_pool1d_with_indices", max_pool_1d_with_indices},
    {"max_pool2d quantized_max_pool2d", max_pool},
    {"max_pool2d_with_indices", same_as<"aten::max_pool2d_with_indices.out">},
    {"avg_pool1d", average_pool_1d},
    {"avg_pool2d", same_as<"aten::avg_pool2d.out">},
    {"adaptive_avg_pool1d", adaptive_average_pool_1d},
    {"adaptive_avg_pool2d", same_as<"aten::_adaptive_avg_pool2d.out">},
    {"adaptive_max_pool1d", adaptive_max_pool<1>},
    {"adaptive_max_pool2d", adaptive_max_pool<2>},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", nearest<false>},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", nearest<true>},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
     same_as<"aten::upsample_bilinear2d.vec_out">},
    {"upsample_bicubic2d", bicubic},
    {"_upsample_bilinear2d_aa", antialiased<"aten::_upsample_bilinear2d_aa.out">},
    {"_upsample_bicubic2d_aa", antialiased<"aten::_upsample_bicubic2d_aa.out">},
    {"grid_sampler", same_as<"aten::grid_sampler_2d.out">},
    {"pixel_shuffle", same_as<"aten::pixel_shuffle.out">},
    {"pixel_unshuffle", same_as<"aten::pixel_unshuffle.out">},
    {"channel_shuffle", channel_shuffle},
    {"pad", pad},
    {"constant_pad_nd", same_as<"aten::constant_pad_nd.out">},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", same_as<"aten::reflection_pad2d.out">},
    {"replication_pad1d replication_pad2d replication_pad3d", same_as<"aten::replication_pad2d.out">},
};

}  // namespace

std::span<const Entry> image_entries() { return image_table; }

}  // namespace sprat::torchscript

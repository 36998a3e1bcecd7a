// Pooling, resizing and padding.
#include <cmath>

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
  const Value y = compose(args.graph, name, items).tensor();
  return ops::reshape(y, with_dim(x.shape(), x.rank() - 1, y.shape().back()));
}

Item max_pool(Arguments& args) { return delegate("aten::max_pool2d_with_indices.out", args).list()[0]; }
Item max_pool_1d(Arguments& args) { return on_one_row(args, "max_pool2d", {1, 1, 0, 1}); }
Item average_pool_1d(Arguments& args) { return on_one_row(args, "avg_pool2d", {1, 1, 0}); }
Item adaptive_average_pool_1d(Arguments& args) { return on_one_row(args, "adaptive_avg_pool2d", {1}); }

// The second result, the positions, is None.
template <int Axes>
Item adaptive_max_pool(Arguments& args) {
  Value x = args.tensor(0);
  const Shape size = args.per_axis(1, Axes);
  require(x.rank() > Axes && checked_elements(size) > 0, "shape {} cannot be pooled to {}", x.shape(), size);
  for (int i = 0; i < Axes; ++i) x = adaptive_pool(Reduce::max, x, x.rank() - Axes + i, size[i]);
  return Item::List{x, {}};
}

// A sequence counts as an image of one row.
struct Resizing {
  Value image;  // Channels first.
  Shape size = {1, 1};
  double steps[2] = {};  // One over the scale factor, or 0 where there is none.

  // Argument 1 is the size or None. From `first` on come the factors: a list, or one argument for each axis.
  Resizing(const Arguments& args, size_t first) : image(args.tensor(0)) {
    const int axes = image.rank() - 2;
    if (axes != 1 && axes != 2)
      fail(Code::unsupported, "only sequences and images can be resized, not shape {}", image.shape());
    if (axes == 1) image = with_new_axis(image, 2);
    for (int i = 0, axis = 2 - axes; i < axes; ++i, ++axis) {
      require(!args[first].is_list() || std::ssize(args[first].list()) == axes,
              "each axis needs one scale factor");
      const Item factor = args[first].is_list() ? args[first].list()[i] : args[first + i];
      const double scaled =
          factor.is_none() ? 0 : static_cast<double>(image.shape()[axis + 2]) * factor.real();
      require(args.has(1) || (scaled >= 1 && scaled <= max_elements), "shape {} cannot be so scaled",
              image.shape());
      size[axis] = args.has(1) ? args.per_axis(1, axes)[i] : static_cast<int64_t>(scaled);
      steps[axis] = scaled > 0 ? 1 / factor.real() : 0;
    }
  }

  Value by(Interpolation interpolation, Coordinates coordinates) const {
    return channels_first(ops::resize(channels_last(image), size[0], size[1],
                                      {interpolation, coordinates, steps[0], steps[1]}));
  }

  // Each output's position along an axis, in a sampling grid's units.
  Value grid_line(int axis, bool align_corners) const {
    const auto inputs = static_cast<double>(image.shape()[axis + 2]);
    const auto outputs = static_cast<double>(size[axis]);
    double step = steps[axis] > 0 ? steps[axis] : inputs / outputs;
    if (align_corners) step = outputs > 1 ? (inputs - 1) / (outputs - 1) : 0;
    const double first = align_corners ? 0.5 : step / 2;
    const Value line =
        ops::iota(image.graph(), DType::float32, size[axis], 2 * first / inputs - 1, 2 * step / inputs);
    return ops::broadcast_to(along_axis(line, axis + 1, 4), {image.shape()[0], size[0], size[1], 1});
  }
};

Item like_input(const Arguments& args, Value image) {
  return args.tensor(0).rank() == 4 ? image : ops::reshape(image, spliced(image.shape(), 2, 3, {}));
}

template <Coordinates Rule>
Item nearest(Arguments& args) {
  return like_input(args, Resizing(args, 2).by(Interpolation::nearest, Rule));
}

Item linear(Arguments& args) {
  const Coordinates rule = args.flag(2) ? Coordinates::align_corners : Coordinates::half_pixel;
  return like_input(args, Resizing(args, 3).by(Interpolation::bilinear, rule));
}

Item bicubic(Arguments& args) {
  constexpr int64_t bicubic_mode = 2;
  constexpr int64_t border_padding = 1;
  const Resizing resizing(args, 3);
  const Value grid =
      ops::concat({resizing.grid_line(1, args.flag(2)), resizing.grid_line(0, args.flag(2))}, 3);
  return call(args.graph, "aten::grid_sampler_2d.out",
              {resizing.image, grid, bicubic_mode, border_padding, false});
}

template <Spelling Name>
Item antialiased(Arguments& args) {
  const Resizing resizing(args, 3);
  const auto factor = [&](int axis) {
    return resizing.steps[axis] > 0 ? Item(1 / resizing.steps[axis]) : Item();
  };
  return call(args.graph, Name.text, {args[0], list_of(resizing.size), args[2], factor(0), factor(1)});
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
    const Value front =
        ops::slice_axis(x, axis, checked_add(x.shape()[axis], checked_mul(amounts[i], -1)), amounts[i]);
    x = ops::concat({front, x, ops::slice_axis(x, axis, 0, amounts[i + 1])}, axis);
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
    {"max_pool2d quantized_max_pool2d", max_pool},
    {"max_pool2d_with_indices", same_as<"aten::max_pool2d_with_indices.out">},
    {"avg_pool1d", average_pool_1d},
    {"avg_pool2d", same_as<"aten::avg_pool2d.out">},
    {"adaptive_avg_pool1d", adaptive_average_pool_1d},
    {"adaptive_avg_pool2d", same_as<"aten::_adaptive_avg_pool2d.out">},
    {"adaptive_max_pool1d", adaptive_max_pool<1>},
    {"adaptive_max_pool2d", adaptive_max_pool<2>},
    {"upsample_nearest1d upsample_nearest2d", nearest<Coordinates::asymmetric>},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d", nearest<Coordinates::half_pixel>},
    {"upsample_linear1d upsample_bilinear2d", linear},
    {"upsample_bicubic2d", bicubic},
    {"_upsample_bilinear2d_aa", antialiased<"aten::_upsample_bilinear2d_aa.out">},
    {"_upsample_bicubic2d_aa", antialiased<"aten::_upsample_bicubic2d_aa.out">},
    {"grid_sampler", same_as<"aten::grid_sampler_2d.out">},
    {"pixel_shuffle", same_as<"aten::pixel_shuffle.out">},
    {"pixel_unshuffle", same_as<"aten::pixel_unshuffle.out">},
    {"channel_shuffle", channel_shuffle},
    {"pad", pad},
    {"constant_pad_nd", same_as<"aten::constant_pad_nd.out">},
    {"reflection_pad1d reflection_pad2d", same_as<"aten::reflection_pad2d.out">},
    {"replication_pad1d replication_pad2d", same_as<"aten::replication_pad2d.out">},
};

}  // namespace

std::span<const Entry> image_entries() { return image_table; }

}  // namespace sprat::torchscript

#include "import/aten/resize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

template <class Real>
Real step_of(int64_t inputs, const AxisScaling& scaling) {
  return scaling.factor > 0 ? static_cast<Real>(1 / scaling.factor)
                            : static_cast<Real>(inputs) / static_cast<Real>(scaling.outputs);
}

// The generic kernel goes to the pixel's centre with a fused multiply-add, and adds the half back.
template <class Real>
double generic_position(bool exact, Real step, int64_t output) {
  const auto index = static_cast<Real>(output);
  return exact ? std::max(std::fma(step, index + Real{0.5}, Real{-0.5}), Real{0}) + 0.5 : index * step;
}

// Whether the resize primitive, told of this step, picks these positions.
bool primitive_picks(const std::vector<int64_t>& positions, const ResizeAttrs& attrs, float step,
                     int64_t inputs) {
  if (std::ssize(positions) == inputs) step = 1;
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    if (resize_tap(attrs, step, i, inputs).first != positions[static_cast<size_t>(i)]) return false;
  }
  return true;
}

// Resizes the last two axes to those of `shape`. A sequence is an image of one row, and a volume's planes
// are further channels.
Value resize_planes(Value x, const Dims& shape, const ResizeAttrs& attrs) {
  if (x.dims() == shape) return x;
  const int last = x.rank() - 1;
  const bool sequence = x.rank() == 3;
  const Dim channels = sequence ? shape[1] : shape.product(1, last - 1);
  const Value image =
      ops::reshape(x, {shape[0], channels, sequence ? 1 : x.dims()[last - 1], x.dims()[last]});
  const Value y = ops::resize(channels_last(image), sequence ? 1 : shape[last - 1], shape[last], attrs);
  return ops::reshape(channels_first(y), shape);
}

double factor_of(const Arguments& args, size_t first, size_t axis) {
  const Item given = args[first];
  const Item item = given.is_list() ? given.list()[axis] : args[first + axis];
  return item.is_none() ? 0 : item.real();
}

// None unless the factor is whole, or one over a power of two.
std::optional<Dim> scaled_size(Dim size, double factor) {
  constexpr double largest = 1024;
  const double whole = std::max(factor, 1 / factor);
  if (!(factor > 0) || whole > largest || whole != std::floor(whole)) return {};
  if (factor >= 1) return size * static_cast<int64_t>(whole);
  return std::has_single_bit(static_cast<uint64_t>(whole)) ? std::optional(size / static_cast<int64_t>(whole))
                                                           : std::nullopt;
}

}  // namespace

Value resize_open(const Arguments& args, size_t first, Interpolation interpolation, Coordinates coordinates) {
  const Value x = args.tensor(0);
  if ((x.rank() != 3 && x.rank() != 4) || x.dtype() == DType::float64) return {};
  const int axes = x.rank() - 2;
  const Dims sizes = args.has(1) ? args.dims(1) : Dims();
  if ((args.has(1) && sizes.rank() != axes) ||
      (args[first].is_list() && std::ssize(args[first].list()) != axes) ||
      (!sizes.is_open() && !part_of(x.dims(), 2, x.rank()).is_open()))
    return {};
  ResizeAttrs attrs = {interpolation, coordinates};
  Dims shape = x.dims();
  for (int i = 0; i < axes; ++i) {
    const double factor = factor_of(args, first, static_cast<size_t>(i));
    const std::optional<Dim> scaled = scaled_size(x.dims()[i + 2], factor);
    if (factor == 0 ? !args.has(1) : !scaled || (args.has(1) && sizes[i] != *scaled)) return {};
    // PyTorch's kernels round the centres of pixels differently.
    int exponent = 0;
    if (interpolation == Interpolation::nearest && coordinates == Coordinates::half_pixel &&
        std::frexp(factor, &exponent) != 0.5)
      return {};
    shape[i + 2] = scaled ? *scaled : sizes[i];
    if (shape[i + 2] < 1 || shape[i + 2] > max_elements) return {};
    (i + 1 == axes ? attrs.column_step : attrs.row_step) = factor == 0 ? 0 : 1 / factor;
  }
  return resize_planes(x, shape, attrs);
}

std::vector<AxisScaling> scalings_of(const Arguments& args, size_t first) {
  const Dims& shape = args.tensor(0).dims();
  const int axes = shape.rank() - 2;
  require(axes >= 1 && axes <= 3, "shape {} is no batch of sequences, images or volumes", shape);
  const Item given = args[first];
  require(!given.is_list() || std::ssize(given.list()) == axes, "each of {} axes needs one scale factor",
          axes);
  std::vector<AxisScaling> scalings;
  for (int i = 0; i < axes; ++i) {
    const double factor = factor_of(args, first, scalings.size());
    const double outputs = args.has(1) ? static_cast<double>(args.per_axis(1, axes)[i])
                                       : static_cast<double>(shape[i + 2].pinned()) * factor;
    require(shape[i + 2] > 0 && outputs >= 1 && outputs <= max_elements,
            "axis {} of shape {} cannot be resized to {}", i + 2, shape, outputs);
    scalings.push_back({static_cast<int64_t>(outputs), std::isnormal(factor) && factor > 0 ? factor : 0});
  }
  return scalings;
}

std::vector<int64_t> nearest_positions(NearestKernel kernel, bool exact, Value x, int axis,
                                       const AxisScaling& scaling) {
  const int64_t inputs = x.dims()[axis].pinned();
  const int64_t outputs = scaling.outputs;
  x.graph().charge_table(static_cast<double>(outputs));
  const bool by_ratio =
      kernel == NearestKernel::channels_last && !exact && (outputs == inputs || outputs == 2 * inputs);
  const auto step = step_of<float>(inputs, scaling);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < outputs; ++i) {
    double position = exact ? (static_cast<double>(i) + 0.5) * step : static_cast<float>(i) * step;
    if (kernel == NearestKernel::generic) {
      position = x.dtype() == DType::float64 ? generic_position(exact, step_of<double>(inputs, scaling), i)
                                             : generic_position(exact, step, i);
    }
    // Every kernel rounds to float32 before it rounds down.
    const double kept = std::fmin(static_cast<float>(position), static_cast<double>(inputs - 1));
    positions.push_back(by_ratio ? i / (outputs / inputs) : static_cast<int64_t>(kept));
  }
  return positions;
}

// The last two axes go to the resize primitive if it picks the same pixels. Any other axis is a gather.
Value resize_nearest(Value x, const std::vector<AxisScaling>& scalings, NearestKernel kernel, bool exact) {
  ResizeAttrs attrs = {Interpolation::nearest, exact ? Coordinates::half_pixel : Coordinates::asymmetric};
  const int last = x.rank() - 1;
  Dims shape = x.dims();
  for (int axis = 2; axis <= last; ++axis) {
    const AxisScaling& scaling = scalings[static_cast<size_t>(axis - 2)];
    const int64_t inputs = x.dims()[axis].pinned();
    const std::vector<int64_t> positions = nearest_positions(kernel, exact, x, axis, scaling);
    const auto picks = [&](const AxisScaling& by) {
      return primitive_picks(positions, attrs, step_of<float>(inputs, by), inputs);
    };
    shape[axis] = scaling.outputs;
    if (axis >= last - 1 && picks(scaling)) {
      (axis == last ? attrs.column_step : attrs.row_step) = scaling.step();
    } else if (axis < last - 1 || !picks({scaling.outputs})) {
      x = ops::gather(x, x.graph().constant({scaling.outputs}, positions), {.axis = axis});
    }
  }
  return resize_planes(x, shape, attrs);
}

Value resize_linear(Value x, const std::vector<AxisScaling>& scalings, bool align_corners) {
  ResizeAttrs attrs = {Interpolation::bilinear,
                       align_corners ? Coordinates::align_corners : Coordinates::half_pixel};
  Dims shape = x.dims();
  for (int axis = 2; axis < x.rank(); ++axis) shape[axis] = scalings[static_cast<size_t>(axis - 2)].outputs;
  if (x.rank() == 5) {
    // Along the depth, a plane is one pixel.
    const Value columns = ops::reshape(x, {x.dims().product(0, 2), x.dims()[2], 1, x.dims().product(3, 5)});
    attrs.row_step = scalings[0].step();
    x = ops::reshape(ops::resize(columns, shape[2].pinned(), 1, attrs), with_dim(x.dims(), 2, shape[2]));
  }
  attrs.row_step = x.rank() == 3 ? 0 : scalings[scalings.size() - 2].step();
  attrs.column_step = scalings.back().step();
  return resize_planes(x, shape, attrs);
}

}  // namespace sprat::aten

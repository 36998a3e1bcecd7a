// Resizing. Runtimes divide by a factor where PyTorch multiplies by a step, and the two round differently.
// That is nothing to an interpolation, but makes nearest resizing pick a neighbour.
#include <cmath>

#include "base/failure.h"
#include "emit/onnx/integer_pools.h"
#include "emit/onnx/writer.h"

namespace sprat::emit {
namespace {

int64_t size_of(Value image, int axis) { return image.dims()[axis].pinned(); }

// Along axis 1 or 2 of the image.
float step_of(Value node, int axis) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  return (axis == 1 ? attrs.row_step : attrs.column_step).f32();
}

bool steps_by_ratio_of_sizes(Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  const auto ratio = [&](int axis) {
    return static_cast<float>(size_of(node.input(0), axis)) / static_cast<float>(size_of(node, axis));
  };
  return attrs.coordinates == Coordinates::align_corners ||
         (attrs.row_step.f32() == ratio(1) && attrs.column_step.f32() == ratio(2));
}

// The factors that give both the node's steps and its sizes, if there are such.
std::optional<std::vector<float>> factors_of(Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  // A factor such as 1.4 is just under itself as a float, and would lose a row.
  const auto factor = [&](double step, int axis) {
    const auto nearest = static_cast<float>(1 / step);
    const bool falls_short = static_cast<double>(size_of(node.input(0), axis)) * nearest <
                             static_cast<double>(size_of(node, axis));
    return falls_short && !steps_by_ratio_of_sizes(node) ? std::nextafter(nearest, HUGE_VALF) : nearest;
  };
  const std::vector<float> factors = {1, 1, factor(attrs.row_step, 1), factor(attrs.column_step, 2)};
  // Some runtimes multiply in float, and some in double.
  const auto gives_size = [&](int axis) {
    const double exact = static_cast<double>(size_of(node.input(0), axis)) * factors[axis + 1];
    const auto size = static_cast<double>(size_of(node, axis));
    return std::floor(exact) == size && std::floor(static_cast<float>(exact)) == size;
  };
  const bool holds = attrs.coordinates != Coordinates::align_corners && gives_size(1) && gives_size(2);
  return holds ? std::optional(factors) : std::nullopt;
}

// Whether each pixel just becomes a block of them, which all runtimes agree on.
bool repeats_pixels(Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  if (attrs.coordinates == Coordinates::align_corners || node->type.elements() == 0) return false;
  for (const int axis : {1, 2}) {
    const int64_t from = size_of(node.input(0), axis);
    const int64_t to = size_of(node, axis);
    if (to % from != 0) return false;
    for (int64_t i = 0; i < to; ++i) {
      if (resize_tap(attrs, step_of(node, axis), i, from).first != i / (to / from)) return false;
    }
  }
  return steps_by_ratio_of_sizes(node);
}

// The positions that nearest resizing picks along an axis, by the arithmetic of `resize_tap`.
Name nearest_positions(Writer& writer, Value node, int axis) {
  Message& message = writer.message;
  const Coordinates coordinates = node.attrs<ResizeAttrs>().coordinates;
  const Name step = message.scalar(step_of(node, axis));
  Name places = message.cast(message.add("Range", {message.scalar<int64_t>(0), writer.size(node.dims()[axis]),
                                                   message.scalar<int64_t>(1)}),
                             DType::float32);
  if (coordinates == Coordinates::half_pixel) places = message.add("Add", {places, message.scalar(0.5F)});
  return message.add("Min", {message.cast(message.add("Mul", {places, step}), DType::int64),
                             writer.size(node.input(0).dims()[axis] - 1)});
}

Written write_as_gathers(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  Name x = writer.stored(node.input(0), order);
  for (const int axis : {1, 2})
    x = writer.message.add("Gather", {x, nearest_positions(writer, node, axis)}, {{"axis", order[axis]}});
  return {x, order};
}

Written write_resize(Writer& writer, Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  const bool nearest = attrs.interpolation == Interpolation::nearest;
  const bool plain_integers = !node.quant() && !is_float(node.dtype());
  if (nearest && (plain_integers || !repeats_pixels(node))) return write_as_gathers(writer, node);
  if (is_wide_integer(node)) fail(Code::unsupported, "ONNX cannot interpolate {} exactly", node.dtype());
  const Name x = writer.real(node.input(0), channels_first());
  std::vector<Name> inputs = {plain_integers ? writer.message.cast(x, DType::float32) : x, ""};
  if (const auto factors = factors_of(node)) {
    inputs.push_back(writer.stored(node.graph().constant({4}, *factors)));
  } else if (steps_by_ratio_of_sizes(node)) {
    inputs.insert(inputs.end(), {"", writer.numbers(as_stored(node.dims(), channels_first()))});
  } else {
    fail(Code::unsupported, "ONNX cannot resize by a factor to a size that the factor does not give");
  }
  constexpr const char* rules[] = {"asymmetric", "half_pixel", "align_corners"};
  const std::string rounding = attrs.coordinates == Coordinates::half_pixel ? "round_prefer_ceil" : "floor";
  Name y = writer.message.add(
      "Resize", inputs,
      {{"mode", std::string(nearest ? "nearest" : "linear")},
       {"coordinate_transformation_mode", std::string(rules[static_cast<size_t>(attrs.coordinates)])},
       {"nearest_mode", rounding}});
  // Halves go up.
  if (plain_integers)
    y = writer.message.cast(
        writer.message.add("Floor", {writer.message.add("Add", {y, writer.message.scalar(0.5F)})}),
        node.dtype());
  return writer.finish(node, y, channels_first());
}

constexpr Lowering resize_table[] = {{&ops::resize_op, write_resize}};

}  // namespace

std::span<const Lowering> resize_lowerings() { return resize_table; }

}  // namespace sprat::emit

// Resizing. Runtimes divide by a factor where PyTorch multiplies by a step, and the two round differently.
// That is nothing to an interpolation, but makes nearest resizing pick a neighbour.
#include "base/failure.h"
#include "emit/onnx/integer_pools.h"
#include "emit/onnx/writer.h"
#include "emit/resized_axis.h"

namespace sprat::emit {
namespace {

// The positions that nearest resizing picks, by the arithmetic of `resize_step` and `resize_tap`.
Name nearest_positions(Writer& writer, const ResizedAxis& axis) {
  Message& message = writer.message;
  Name step = message.scalar(axis.step);
  if (axis.is_open() && axis.steps_by_ratio_of_sizes()) {
    const int64_t less = axis.aligns_corners() ? 1 : 0;
    const Name steps = message.add("Max", {writer.size(axis.to - less), message.scalar<int64_t>(1)});
    step = message.add("Div", {message.cast(writer.size(axis.from - less), DType::float32),
                               message.cast(steps, DType::float32)});
  }
  Name places = message.cast(
      message.add("Range", {message.scalar<int64_t>(0), writer.size(axis.to), message.scalar<int64_t>(1)}),
      DType::float32);
  if (axis.attrs.coordinates == Coordinates::half_pixel)
    places = message.add("Add", {places, message.scalar(0.5F)});
  return message.add(
      "Min", {message.cast(message.add("Mul", {places, step}), DType::int64), writer.size(axis.from - 1)});
}

Written write_as_gathers(Writer& writer, Value node) {
  const Shape order = writer.order_for(node, 1);
  Name x = writer.stored(node.input(0), order);
  for (const int axis : {1, 2})
    x = writer.message.add("Gather", {x, nearest_positions(writer, {node, axis})}, {{"axis", order[axis]}});
  return {x, order};
}

Written write_resize(Writer& writer, Value node) {
  const auto& attrs = node.attrs<ResizeAttrs>();
  const bool nearest = attrs.interpolation == Interpolation::nearest;
  const ResizedAxis rows(node, 1);
  const ResizedAxis columns(node, 2);
  const bool plain_integers = !node.quant() && !is_float(node.dtype());
  if (nearest && (plain_integers || node.is_empty() || !rows.repeats_pixels() || !columns.repeats_pixels()))
    return write_as_gathers(writer, node);
  if (is_wide_integer(node)) fail(Code::unsupported, "ONNX cannot interpolate {} exactly", node.dtype());
  const Name x = writer.real(node.input(0), channels_first());
  std::vector<Name> inputs = {plain_integers ? writer.message.cast(x, DType::float32) : x, ""};
  const std::optional<float> row_factor = rows.factor();
  const std::optional<float> column_factor = columns.factor();
  if (row_factor && column_factor) {
    inputs.push_back(
        writer.stored(node.graph().constant({4}, std::vector<float>{1, 1, *row_factor, *column_factor})));
  } else if (rows.steps_by_ratio_of_sizes() && columns.steps_by_ratio_of_sizes()) {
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

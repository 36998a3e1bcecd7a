// Resize has more rules than the primitive. So the position of every output is worked out by ONNX's rules,
// and the primitive is used if it has the same ones. Otherwise each axis is a weighted sum of gathered
// inputs.
#include <algorithm>
#include <bit>
#include <cmath>

#include "import/lower/resize.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

enum class Mode : size_t { nearest, linear, cubic };
enum class Transform : size_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, tf_nearest, crop };
// Before opset 11, a position is rounded down where the axis grows, and up where it shrinks.
enum class Nearest : size_t { prefer_floor, prefer_ceil, floor, ceil, by_scale };

constexpr int64_t most_outputs = 1 << 24;
// Up to here, rounding a position to float32 cannot carry it past a whole number or a half.
constexpr int64_t most_exact_positions = 1 << 21;

struct Rules {
  Mode mode;
  Transform transform;
  Nearest nearest;
  bool antialias;
  bool exclude_outside;
  double cubic_a;
  double extrapolation;
};

// An axis that does not change may be open. Its sizes here are then only the present ones.
struct Axis {
  int64_t inputs = 0;
  int64_t outputs = 0;
  double scale = 1;
  double crop_start = 0;
  double crop_end = 1;

  bool changes() const { return inputs != outputs || scale != 1 || crop_start != 0 || crop_end != 1; }
};

Rules rules_of(const NodeView& node) {
  Rules rules = {static_cast<Mode>(node.choice("mode", {"nearest", "linear", "cubic", "", "bilinear"}) % 3),
                 static_cast<Transform>(
                     node.choice("coordinate_transformation_mode",
                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
                 static_cast<Nearest>(node.choice(
                     "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
                 node.flag("antialias"),
                 node.flag("exclude_outside"),
                 node.real("cubic_coeff_a", -0.75),
                 node.real("extrapolation_value", 0)};
  if (node.opset < 11) {
    rules.transform = Transform::asymmetric;
    rules.nearest = Nearest::by_scale;
  }
  return rules;
}

std::vector<Axis> axes_of(const NodeView& node, const Rules& rules) {
  const Dims& shape = node.codes(0).dims();
  const Shape named = node.has_attribute("axes") ? axes_from(node.integers("axes"), shape.rank())
                                                 : identity_order(shape.rank());
  const auto count = static_cast<size_t>(named.rank());
  const auto list = [&](size_t index) {
    return node.has(index) ? node.read_reals(index) : std::vector<double>();
  };
  std::vector<double> scales = list(node.opset < 11 ? 1 : 2);
  if (node.has_attribute("scales"))
    scales.assign(node.attribute("scales").reals.begin(), node.attribute("scales").reals.end());
  const std::vector<Dim> sizes = node.has(3) ? node.read_sizes(3) : std::vector<Dim>();
  require((sizes.empty() ? scales.size() : sizes.size()) == count, "{} scales or {} sizes do not fit {} axes",
          scales.size(), sizes.size(), count);

  const size_t policy =
      sizes.empty() ? 0 : node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  scales.resize(count);
  const auto real = [](Dim size) { return static_cast<double>(size.pinned()); };
  const auto input = [&](size_t i) { return shape[named[static_cast<int64_t>(i)]]; };
  const auto keeps_size = [&](size_t i) {
    return sizes.empty() || policy != 0 ? scales[i] == 1 : sizes[i] == input(i);
  };
  for (size_t i = 0; i < sizes.size(); ++i)
    scales[i] =
        sizes[i] == input(i) && input(i) > 0 ? 1 : static_cast<float>(real(sizes[i]) / real(input(i)));
  if (policy != 0) scales.assign(count, policy == 1 ? std::ranges::min(scales) : std::ranges::max(scales));
  const std::vector<double> crop = rules.transform == Transform::crop ? list(1) : std::vector<double>();
  require(crop.empty() || crop.size() == 2 * count, "a region of {} numbers does not fit {} axes",
          crop.size(), count);

  std::vector<Axis> axes;
  for (const Dim dim : shape) axes.push_back({dim.hint(), dim.hint()});
  for (size_t i = 0; i < count; ++i) {
    Axis& axis = axes[named[static_cast<int64_t>(i)]];
    const bool whole = crop.empty() || (crop[i] == 0 && crop[i + count] == 1);
    if (axis.inputs == 0 || (whole && keeps_size(i))) continue;
    // A scale is a float32, and so is its product in ONNX Runtime.
    const double scaled = static_cast<float>(scales[i] * real(input(i)));
    const double outputs = sizes.empty() ? scaled : policy == 0 ? real(sizes[i]) : std::round(scaled);
    require(outputs >= 0 && outputs <= most_outputs, "shape {} cannot be scaled by {}", shape, scales[i]);
    axis = {axis.inputs, static_cast<int64_t>(outputs), scales[i], crop.empty() ? 0 : crop[i],
            crop.empty() ? 1 : crop[i + count]};
    require(std::isfinite(axis.crop_start + axis.crop_end), "the region is not finite");
  }
  return axes;
}

// Where an output lies in the input. In float32, as ONNX Runtime has it, since ties decide the nearest.
float source_of(const Rules& rules, const Axis& axis, int64_t output) {
  const auto at = static_cast<float>(output);
  const auto scale = static_cast<float>(axis.scale);
  const auto inputs = static_cast<float>(axis.inputs);
  const auto outputs = static_cast<float>(axis.outputs);
  const float centred = (at + 0.5F) / scale - 0.5F;
  const float margin = inputs / 2 * (1 - outputs / (scale * inputs));
  const auto start = static_cast<float>(axis.crop_start);
  const auto end = static_cast<float>(axis.crop_end);
  // clang-format off
  switch (rules.transform) {
    case Transform::half_pixel: return centred;
    case Transform::symmetric: return static_cast<float>(margin + (at + 0.5) / scale - 0.5);
    case Transform::pytorch: return outputs > 1 ? centred : 0;
    case Transform::align_corners: return outputs > 1 ? at * (inputs - 1) / (outputs - 1) : 0;
    case Transform::asymmetric: return at / scale;
    case Transform::tf_nearest: return (at + 0.5F) / scale;
    case Transform::crop: break;
  }
  // clang-format on
  if (outputs <= 1) return (start + end) / 2 * (inputs - 1);
  return start * (inputs - 1) + at * (end - start) * (inputs - 1) / (outputs - 1);
}

float nearest_to(float at, Nearest rule, double scale) {
  if (rule == Nearest::by_scale) rule = scale < 1 ? Nearest::ceil : Nearest::floor;
  // A position is rounded on its way here, so ONNX Runtime takes one this close to the middle for a tie.
  constexpr float tie_width = 1e-6F;
  const bool prefers = rule == Nearest::prefer_floor || rule == Nearest::prefer_ceil;
  if (prefers && std::fabs(at - std::floor(at) - 0.5F) > tie_width) return std::round(at);
  return rule == Nearest::prefer_floor || rule == Nearest::floor ? std::floor(at) : std::ceil(at);
}

// For nearest, a whole position.
double inside(const Rules& rules, const Axis& axis, int64_t output) {
  const float source = source_of(rules, axis, output);
  const double at = rules.mode == Mode::nearest ? nearest_to(source, rules.nearest, axis.scale) : source;
  return at > 0 ? std::min(at, static_cast<double>(axis.inputs - 1)) : 0;
}

bool agrees(const Rules& rules, const Axis& axis, const ResizeAttrs& attrs, Real step) {
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const ResizeTap tap = resize_tap(attrs, step.f32(), i, axis.inputs);
    const double at =
        static_cast<double>(tap.first) + tap.weight * static_cast<double>(tap.second - tap.first);
    const double allowed = rules.mode == Mode::nearest ? 0 : 1e-6 + 4e-7 * at;
    if (std::fabs(at - inside(rules, axis, i)) > allowed) return false;
  }
  return true;
}

// For an image that is channels-last. None if the primitive has no such rule.
Value by_primitive(Value image, const Rules& rules, const Axis& rows, const Axis& columns) {
  const auto interpolation = rules.mode == Mode::nearest ? Interpolation::nearest : Interpolation::bilinear;
  for (const Coordinates coordinates :
       {Coordinates::asymmetric, Coordinates::half_pixel, Coordinates::align_corners}) {
    const Value y = ops::resize(image, rows.outputs, columns.outputs,
                                {interpolation, coordinates, 1 / rows.scale, 1 / columns.scale});
    if (y == image) break;
    const auto& attrs = y.attrs<ResizeAttrs>();
    if (agrees(rules, rows, attrs, attrs.row_step) && agrees(rules, columns, attrs, attrs.column_step))
      return y;
  }
  return {};
}

Value by_primitive(Value x, const Rules& rules, const std::vector<Axis>& axes) {
  if (rules.mode == Mode::cubic || rules.antialias || rules.transform == Transform::crop || x.rank() < 3 ||
      x.rank() > 4 || axes[0].changes()) {
    return {};
  }
  if (axes[1].changes())
    return x.rank() == 4 && !axes[3].changes() ? by_primitive(x, rules, axes[1], axes[2]) : Value();
  const bool sequence = x.rank() == 3;
  const Value y = by_primitive(channels_last(sequence ? with_new_axis(x, 2) : x), rules,
                               sequence ? Axis{1, 1} : axes[2], axes.back());
  return !y ? y : sequence ? without_axis(channels_first(y), 2) : channels_first(y);
}

Value resize_axis(Value x, int64_t number, const Rules& rules, const Axis& axis) {
  if (rules.mode != Mode::nearest) {
    const Filter filter = {rules.mode == Mode::cubic, rules.cubic_a,
                           rules.antialias ? std::max(1 / axis.scale, 1.0) : 1, rules.exclude_outside};
    return filter_along(x, number, axis.outputs, filter,
                        [&](int64_t i) { return source_of(rules, axis, i); });
  }
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < axis.outputs; ++i)
    positions.push_back(static_cast<int64_t>(inside(rules, axis, i)));
  return ops::gather(x, integer_list(x.graph(), positions), {.axis = number});
}

Value fill_beyond_crop(Value y, int64_t number, const Rules& rules, const Axis& axis) {
  std::vector<uint8_t> beyond;
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const float at = source_of(rules, axis, i);
    beyond.push_back(at < 0 || at > static_cast<float>(axis.inputs - 1) ? 1 : 0);
  }
  return ops::where(along_axis(y.graph().constant({axis.outputs}, beyond), number, y.rank()),
                    number_like(y, rules.extrapolation), y);
}

// The primitive's rule that is ONNX's at every size: for nearest, where it enlarges by a whole factor.
std::optional<Coordinates> coordinates_at_any_size(const Rules& rules) {
  const bool centred = rules.transform == Transform::half_pixel || rules.transform == Transform::pytorch;
  if (rules.mode == Mode::cubic || rules.antialias) return {};
  if (rules.mode == Mode::linear && rules.transform == Transform::align_corners)
    return Coordinates::align_corners;
  const bool rounds_down = rules.nearest == Nearest::floor || rules.nearest == Nearest::by_scale;
  if (rules.transform == Transform::asymmetric && (rules.mode == Mode::linear || rounds_down))
    return Coordinates::asymmetric;
  if (centred && (rules.mode == Mode::linear || rules.nearest <= Nearest::prefer_ceil))
    return Coordinates::half_pixel;
  return {};
}

// The sizes that are asked for, if each scale is whole or undoes a whole factor of its axis.
std::optional<Dims> whole_sizes(const NodeView& node) {
  Dims shape = node.codes(0).dims();
  if (node.has(3) && !node[3].is_empty()) {
    const std::vector<Dim> sizes = node.read_sizes(3);
    return std::ssize(sizes) == shape.rank() ? std::optional(Dims(sizes)) : std::nullopt;
  }
  const size_t index = node.opset < 11 ? 1 : 2;
  const std::vector<double> scales = node.has(index) ? node.read_reals(index) : std::vector<double>();
  if (std::ssize(scales) != shape.rank()) return {};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const double scale = scales[axis];
    if (!(scale >= 1.0 / 1024 && scale <= 1024)) return {};
    if (scale == std::floor(scale)) {
      shape[axis] *= static_cast<int64_t>(scale);
      continue;
    }
    // A scale that was rounded down may lose an output.
    const double divisor = std::round(1 / scale);
    if (scale != static_cast<float>(1 / divisor) || scale * divisor < 1) return {};
    const std::optional<Dim> outputs = exact_quotient(shape[axis], static_cast<int64_t>(divisor));
    if (!outputs || shape[axis] > most_exact_positions) return {};
    shape[axis] = *outputs;
  }
  return shape;
}

// For a sequence or an image whose length, height or width is open. None if it cannot stay so.
Value resize_open(const NodeView& node, const Rules& rules) {
  const Value x = node.codes(0);
  const std::optional<Coordinates> coordinates = coordinates_at_any_size(rules);
  if (!coordinates || (x.rank() != 3 && x.rank() != 4) || node.has_attribute("axes") ||
      node.has_attribute("scales") ||
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}) != 0 ||
      (rules.mode == Mode::linear && !x.quant() && !is_float(x.dtype())))
    return {};
  const std::optional<Dims> shape = whole_sizes(node);
  if (!shape || (!part_of(*shape, 2, x.rank()).is_open() && !part_of(x.dims(), 2, x.rank()).is_open()) ||
      part_of(*shape, 0, 2) != part_of(x.dims(), 0, 2) || x.is_empty())
    return {};
  bool repeats = false;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Dim size = (*shape)[axis];
    if (size < (rules.transform == Transform::pytorch ? 2 : 1) || size > most_outputs) return {};
    if (rules.mode == Mode::linear) continue;
    const std::optional<Dim> factor = exact_quotient(size, x.dims()[axis]);
    if (!factor || factor->is_open()) return {};
    // The primitive's step, a float32, is exact only for a power of two.
    if (std::has_single_bit(static_cast<uint64_t>(factor->hint()))) continue;
    if (size > most_exact_positions || *factor > 1024) return {};
    repeats = true;
  }
  if (repeats) {
    Dims single = part_of(x.dims(), 0, 2);
    Dims repeated = single;
    for (int axis = 2; axis < x.rank(); ++axis) {
      single = joined(single, {x.dims()[axis], 1});
      repeated = joined(repeated, {x.dims()[axis], *exact_quotient((*shape)[axis], x.dims()[axis])});
    }
    return ops::reshape(ops::broadcast_to(ops::reshape(x, single), repeated), *shape);
  }
  const bool sequence = x.rank() == 3;
  const auto interpolation = rules.mode == Mode::nearest ? Interpolation::nearest : Interpolation::bilinear;
  const Value y =
      channels_first(ops::resize(channels_last(sequence ? with_new_axis(x, 2) : x),
                                 sequence ? 1 : (*shape)[2], shape->back(), {interpolation, *coordinates}));
  return sequence ? without_axis(y, 2) : y;
}

Results resize(const NodeView& node) {
  const Value x = node.codes(0);
  const Rules rules = rules_of(node);
  if (const Value y = resize_open(node, rules)) return y;
  const std::vector<Axis> axes = axes_of(node, rules);
  Dims shape = x.dims();
  for (int number = 0; number < x.rank(); ++number) {
    if (axes[number].changes()) shape[number] = axes[number].outputs;
  }
  if (checked_elements(shape.hint()) == 0) return ops::full(node.graph, {x.dtype(), shape}, 0);
  // As in ONNX Runtime, scales that are too near 1 to change any size change nothing.
  if (shape == x.dims() && rules.transform != Transform::crop) return x;
  for (const Axis& axis : axes)
    node.graph.charge_table(axis.changes() ? static_cast<double>(axis.outputs) : 0);
  if (const Value y = by_primitive(x, rules, axes)) return y;

  const bool blends = rules.mode != Mode::nearest;
  Value y = blends ? as_real(x) : x;
  for (int number = 0; number < x.rank(); ++number) {
    if (axes[number].changes()) y = resize_axis(y, number, rules, axes[number]);
  }
  for (int number = 0; number < x.rank() && rules.transform == Transform::crop; ++number) {
    if (axes[number].changes()) y = fill_beyond_crop(y, number, rules, axes[number]);
  }
  if (!blends) return y;
  if (is_float(x.dtype())) return ops::narrow(y, x.dtype());
  return saturated(ops::unary(Unary::round, y), x.dtype());
}

Results upsample(const NodeView& node) {
  NodeView old = node;
  old.opset = 9;
  return resize(old);
}

constexpr Operator resize_table[] = {
    {"Resize", resize, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", upsample, 2, "mode scales"},
};

}  // namespace

std::span<const Operator> resize_operators() { return resize_table; }

}  // namespace sprat::onnx

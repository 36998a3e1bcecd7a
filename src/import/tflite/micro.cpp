// TFLite Micro's fixed-point arithmetic, for the operators other than layers. Ratios of scales are worked
// out in double, as its reference kernels do, since that decides a multiplier's last bits.
#include <algorithm>
#include <bit>
#include <cmath>

#include "import/tflite/operators.h"
#include "kernels/cortex_m/fixed_point.h"
#include "ops/elements.h"
#include "ops/routines.h"

namespace sprat::tflite {
namespace {

using cortex_m::shifted_down;
using Series = cortex_m::Series<int32_t>;

// Brings a distance between codes to a number with `integer_bits`, as far as those reach.
struct Widening {
  Widening(double step, int integer_bits)
      : factor(to_q31(std::fmin(std::ldexp(step, 31 - integer_bits), INT32_MAX))) {
    require(factor.multiplier > 0 && factor.shift >= 0, "its input's step of {} is too small", step);
    reach = (((int64_t{1} << integer_bits) - 1) << (31 - integer_bits)) >> factor.shift;
  }
  int32_t operator()(int32_t steps) const { return scale_q31(steps, factor.multiplier, factor.shift); }

  Q31 factor;
  int64_t reach = 0;
};

// `rule` takes a code less its zero point, and gives a code of the result before it is clamped.
template <class Rule>
Value tabulate(const NodeView& node, const Rule& rule) {
  const Value x = node[0];
  if (x.dtype() != DType::int8 || node.result().dtype() != DType::int8) return {};
  std::vector<int8_t> entries;
  for (int byte = 0; byte < 256; ++byte)
    entries.push_back(cortex_m::saturated<int8_t>(rule(static_cast<int8_t>(byte) - x.quant().zero_point)));
  return ops::table(x, ops::retag(node.graph.constant({256}, entries), node.result().quant));
}

template <bool IsTanh>
Value squash(const NodeView& node) {
  if (node[0].dtype() == DType::int16) return ops::squash_q15(node[0], IsTanh);
  const Widening widen(node[0].quant().scale, 4);
  return tabulate(node, [&](int32_t steps) -> int64_t {
    if (std::abs(steps) >= widen.reach) return steps <= -widen.reach ? INT8_MIN : INT8_MAX;
    const int32_t x = widen(steps);
    return IsTanh ? shifted_down(Series::tanh(x, 27), 24)
                  : shifted_down(Series::sigmoid(x, 27), 23) + INT8_MIN;
  });
}

// x * clamp((x + 3) / 6, 0, 1), with 16-bit factors.
Value hard_swish(const NodeView& node) {
  const double fine_scale = node[0].quant().scale / 128;
  const Q31 to_result = to_q31(fine_scale / node.result().quant.scale);
  const Q31 to_thirds = to_q31(fine_scale / (3.0 / 32768));
  if (to_result.shift > 0 || to_thirds.shift > 30) return {};
  const auto short_of = [](int64_t x) { return int32_t{cortex_m::saturated<int16_t>(x)}; };
  const auto times = [&](int32_t x, const Q31& factor) {
    return (x * short_of((factor.multiplier + (1 << 15)) >> 16) + (1 << 14)) >> 15;
  };
  return tabulate(node, [&](int32_t steps) {
    const int32_t fine = steps * 128;
    const auto shift = static_cast<int32_t>(to_thirds.shift);
    const int32_t thirds =
        shift > 0 ? short_of(int64_t{times(short_of(int64_t{fine} << (shift - 1)), to_thirds)} * 2)
                  : shifted_down(times(fine, to_thirds), -shift);
    const int32_t product = ((thirds + (1 << 15)) >> 1) * times(fine, to_result) / (1 << 15);
    return shifted_down(product, static_cast<int32_t>(-to_result.shift)) + node.result().quant.zero_point;
  });
}

Value softmax_of_codes(const NodeView& node) {
  if (node[0].dtype() != DType::int8) return {};
  const Widening widen(double{node.options.number<float>(0)} * node[0].quant().scale, 5);
  std::vector<int32_t> exponentials;
  for (int32_t distance = 0; distance <= std::min<int64_t>(widen.reach, UINT8_MAX); ++distance)
    exponentials.push_back(Series::exp(widen(-distance), 26));
  return ops::softmax_q31(node[0], exponentials, node.result().dtype());
}

Value steps_of(Value codes) { return ops::cast(codes, DType::int32) - codes.quant().zero_point; }

Value to_result(const NodeView& node, Value steps, Q31 factor, const Bounds& bounds = {}) {
  return ops::rescale(steps, 0, factor, node.result().dtype(), node.result().quant, bounds);
}

// For 8-bit codes, a table.
template <class Function>
Value of_each_code(Value x, const Function& function) {
  return is_8_bit(x.dtype()) ? ops::table(x, function(ops::every_code(x))) : function(x);
}

Value relu(const NodeView& node) {
  const Q31 factor = to_q31(double{node[0].quant().scale} / node.result().quant.scale);
  return of_each_code(node[0], [&](Value x) { return to_result(node, steps_of(x), factor, {.min = 0}); });
}

// It keeps the input's codes, whatever scale the result has.
Value relu6(const NodeView& node) {
  const Quant quant = node[0].quant();
  const Bounds bounds = {0, double{std::round(6 / quant.scale)} * quant.scale};
  return of_each_code(node[0], [&](Value x) {
    return ops::rescale(x, -quant.zero_point, to_q31(1), x.dtype(), quant, bounds);
  });
}

// Positive steps times one factor, and negative ones times `slopes` and then another.
Value leak(const NodeView& node, Value x, Q31 above, Value slopes, Q31 below, int sign = 1) {
  const Value steps = steps_of(x);
  const Value positive = ops::rescale(ops::binary(Binary::maximum, steps, 0), 0, above, DType::int32);
  const Value negative =
      ops::rescale(ops::binary(Binary::minimum, steps, 0) * slopes, 0, below, DType::int32);
  const Value sum = ops::binary(
      Binary::maximum, ops::binary(Binary::minimum, positive + negative * sign, 1 << 20), -(1 << 20));
  return to_result(node, sum, to_q31(1));
}

Value leaky_relu_of_codes(const NodeView& node) {
  const auto alpha = node.options.number<float>(0);
  const double from = node[0].quant().scale;
  const double to = node.result().quant.scale;
  return of_each_code(node[0], [&](Value x) {
    return leak(node, x, to_q31(from / to), node.graph.scalar(int32_t{1}),
                to_q31(std::fabs(from * alpha / to)), alpha < 0 ? -1 : 1);
  });
}

Value prelu_of_codes(const NodeView& node) {
  if (!node[1].quant()) return {};
  const double from = node[0].quant().scale;
  const double to = node.result().quant.scale;
  return leak(node, node[0], to_q31(from / to), steps_of(node[1]), to_q31(from * node[1].quant().scale / to));
}

// Both operands are shifted left, and brought to a step of twice the larger scale.
struct Alignment {
  Alignment(const NodeView& node, int left_shift)
      : shift(left_shift), step(2 * double{std::max(node[0].quant().scale, node[1].quant().scale)}) {}
  Q31 factor_for(Value x) const { return to_q31(x.quant().scale / step); }
  Value aligned(Value x) const {
    return ops::rescale(steps_of(x) * (1 << shift), 0, factor_for(x), DType::int32);
  }

  int shift;
  double step;
};

template <Binary Function>
Value sum_of_codes(const NodeView& node) {
  if (!node[1].quant()) return {};
  const bool is_narrow = is_8_bit(node[0].dtype());
  const Alignment both(node, is_narrow ? 20 : 15);
  const Q31 factor = to_q31(both.step / std::ldexp(double{node.result().quant.scale}, both.shift));
  if (!is_narrow)
    return to_result(node, ops::binary(Function, both.aligned(node[0]), both.aligned(node[1])), factor,
                     node.activation(0));
  return ops::quantized_binary(node[0], node[1], node.result().quant,
                               {Function, node.activation(0), Rounding::q31, both.factor_for(node[0]),
                                both.factor_for(node[1]), factor});
}

Value product_of_codes(const NodeView& node) {
  if (!node[1].quant()) return {};
  const Q31 factor =
      to_q31(double{node[0].quant().scale} * node[1].quant().scale / node.result().quant.scale);
  if (!is_8_bit(node[0].dtype()))
    return to_result(node, steps_of(node[0]) * steps_of(node[1]), factor, node.activation(0));
  return ops::quantized_binary(
      node[0], node[1], node.result().quant,
      {.kind = Binary::multiply, .bounds = node.activation(0), .rounding = Rounding::q31, .result = factor});
}

Value squared_difference_of_codes(const NodeView& node) {
  if (!node[1].quant()) return {};
  const Alignment both(node, is_8_bit(node[0].dtype()) ? 7 : 0);
  const Value difference = both.aligned(node[0]) - both.aligned(node[1]);
  return to_result(
      node, difference * difference,
      to_q31(both.step * both.step / std::ldexp(double{node.result().quant.scale}, 2 * both.shift)));
}

// The count divides the multiplier, which is first given as many more bits as it can hold.
template <bool Divides>
Value total_of_codes(const NodeView& node) {
  const Value x = node[0];
  const Shape axes = axes_of(node, 1, x.rank());
  const int64_t first = axes.rank() == 0 ? 0 : axes[0];
  Shape order = identity_order(static_cast<int>(first));
  for (const int64_t axis : axes) order.push_back(axis);
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) != 0;
    if (axis > first - 1 && !is_reduced) order.push_back(axis);
    if (!is_reduced || node.options.flag(0)) shape.push_back(is_reduced ? 1 : x.dims()[axis]);
  }
  const Value moved = ops::transpose(x, order);
  const Dims& dims = moved.dims();
  const int64_t last = first + axes.rank();
  const int64_t count = dims.product(first, last).pinned();
  const Value sums =
      ops::sum_codes(ops::reshape(moved, {dims.product(0, first), count, dims.product(last, dims.rank())}));
  Q31 factor = to_q31(double{x.quant().scale} / node.result().quant.scale);
  if (Divides) {
    const int64_t bits =
        std::min<int64_t>(std::bit_width(static_cast<uint64_t>(count)) - 1, 31 + factor.shift);
    factor = {(factor.multiplier << bits) / count, factor.shift - bits};
  }
  return ops::reshape(
      ops::rescale(sums, -x.quant().zero_point * count, factor, x.dtype(), node.result().quant), shape);
}

constexpr std::pair<std::string_view, Value (*)(const NodeView&)> micro_table[] = {
    {"ADD", sum_of_codes<Binary::add>},
    {"HARD_SWISH", hard_swish},
    {"LEAKY_RELU", leaky_relu_of_codes},
    {"LOGISTIC", squash<false>},
    {"MEAN", total_of_codes<true>},
    {"MUL", product_of_codes},
    {"PRELU", prelu_of_codes},
    {"RELU", relu},
    {"RELU6", relu6},
    {"SOFTMAX", softmax_of_codes},
    {"SQUARED_DIFFERENCE", squared_difference_of_codes},
    {"SUB", sum_of_codes<Binary::subtract>},
    {"SUM", total_of_codes<false>},
    {"TANH", squash<true>},
};

}  // namespace

Value as_in_micro(const NodeView& node) {
  for (const auto& [name, lower] : micro_table) {
    if (name == node.operation.name && node[0].quant() && carried_quant(node.result())) return lower(node);
  }
  return {};
}

}  // namespace sprat::tflite

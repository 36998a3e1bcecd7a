// Tells logits from probabilities. One sweep carries along each tensor the interval that its elements lie in,
// whatever the input, so it also finds a sigmoid or a softmax that is spelled in pieces or held in a table.
#include <algorithm>
#include <cmath>
#include <limits>

#include "api/describe.h"
#include "passes/rewrite.h"

namespace sprat {
namespace {

using passes::is_unary;

constexpr double endless = std::numeric_limits<double>::infinity();

// Room for an epsilon, and for the steps of a table.
constexpr double slack = 0.02;

// What is known of a tensor's elements: of their real values if it has a Quant, and else of the plain
// numbers.
struct Known {
  // Rounding and clipping to codes do not narrow this: logits stay unbounded when they are quantized.
  double min = -endless;
  double max = endless;
  OutputScores scores = {};

  bool is(OutputActivation activation) const { return scores.activation == activation; }
  bool are_probabilities() const { return is(OutputActivation::softmax) || is(OutputActivation::sigmoid); }
  bool are_logarithms() const {
    return is(OutputActivation::log_softmax) || is(OutputActivation::log_sigmoid);
  }
  bool lies_in_unit_interval() const { return min >= -slack && max <= 1 + slack; }
};

Known probabilities(OutputActivation activation) { return {0, 1, {activation}}; }

// x * factor + term, with the same meaning in other units.
Known recoded(const Known& x, double factor, double term) {
  if (!std::isfinite(factor) || !std::isfinite(term) || factor == 0) return {};
  const auto apply = [&](double value) { return value * factor + term; };
  Known result = {std::min(apply(x.min), apply(x.max)), std::max(apply(x.min), apply(x.max))};
  if (!x.is(OutputActivation::none))
    result.scores = {x.scores.activation, apply(x.scores.zero), apply(x.scores.one)};
  return result;
}

Known as_reals(const Known& x, const Quant& quant) {
  return quant ? recoded(x, quant.scale, -quant.zero_point * double{quant.scale}) : x;
}

Known as_codes(const Known& x, const Quant& quant) {
  return quant ? recoded(x, 1 / double{quant.scale}, quant.zero_point) : x;
}

// Real numbers after arithmetic. Probabilities stay so, in other units if they become percentages or a sum.
Known computed(double min, double max, OutputActivation source) {
  if (!(min <= max)) return {};
  Known result = {min, max};
  if (source != OutputActivation::softmax && source != OutputActivation::sigmoid) return result;
  result.scores.activation = source;
  if (std::abs(min) <= slack && max > 1 + slack && max < endless) result.scores.one = max;
  return result;
}

Known clamped(Known x, const Bounds& bounds) {
  x.min = std::min<double>(std::max<double>(x.min, bounds.min), bounds.max);
  x.max = std::min<double>(std::max<double>(x.max, bounds.min), bounds.max);
  return x;
}

// Either of two tensors, as in a concatenation. A constant, such as a mask's zero, has no say in the meaning.
Known either(const Known& a, const Known& b) {
  Known result = {std::min(a.min, b.min), std::max(a.max, b.max)};
  if (a.min == a.max || b.min == b.max) {
    result.scores = a.min == a.max ? b.scores : a.scores;
  } else if (a.scores.activation == b.scores.activation) {
    result.scores = a.scores;
  }
  return result;
}

// What lies under reshapes, broadcasts and conversions.
Value origin_of(Value value) {
  while (value.is(ops::view_op) || value.is(ops::strided_op) || value.is(ops::cast_op) ||
         value.is(ops::quantize_op) || value.is(ops::dequantize_op)) {
    value = value.input(0);
  }
  return value;
}

// The operand of a sum along some axes, or none.
Value summed(Value value) {
  value = origin_of(value);
  const bool sums = value.is(ops::reduce_op) && value.attrs<ReduceAttrs>().kind == Reduce::sum;
  return sums ? origin_of(value.input(0)) : Value();
}

// log(sum(exp(x))), to which the largest x may have been added back.
bool is_log_sum_exp(Value value) {
  const auto plainly = [](Value term) {
    term = origin_of(term);
    const Value powers = is_unary(term, Unary::log) ? summed(term.input(0)) : Value();
    return powers && is_unary(powers, Unary::exp);
  };
  value = origin_of(value);
  return passes::is_binary(value, Binary::add) ? std::ranges::any_of(value->inputs, plainly) : plainly(value);
}

Known of_unary(const UnaryAttrs& attrs, const Known& x) {
  switch (attrs.kind) {
    case Unary::sigmoid:
    case Unary::hardsigmoid:
      return probabilities(OutputActivation::sigmoid);
    case Unary::tanh:
    case Unary::erf:
      return {-1, 1};
    case Unary::clamp:
      return clamped(x, {attrs.alpha, attrs.beta});
    case Unary::round:
    case Unary::sqrt:
    case Unary::square:
      return x.lies_in_unit_interval() ? Known{0, 1} : Known{};
    case Unary::neg:
      return {-x.max, -x.min};
    case Unary::reciprocal:
      return x.min > 0 ? Known{1 / x.max, 1 / x.min} : Known{};
    case Unary::exp:
      if (!x.are_logarithms()) return {std::exp(x.min), std::exp(x.max)};
      return probabilities(x.is(OutputActivation::log_softmax) ? OutputActivation::softmax
                                                               : OutputActivation::sigmoid);
    case Unary::log:
      if (!x.lies_in_unit_interval()) return {};
      return {
          -endless,
          0,
          {x.is(OutputActivation::softmax) ? OutputActivation::log_softmax : OutputActivation::log_sigmoid}};
    default:
      return {};
  }
}

Known product(const Known& a, const Known& b, OutputActivation source) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [min, max] =
      std::minmax({times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return computed(min, max, source);
}

Known of_binary(Binary kind, Value node, const Known& a, const Known& b) {
  const OutputActivation source = a.are_probabilities() ? a.scores.activation : b.scores.activation;
  switch (kind) {
    case Binary::add:
      return computed(a.min + b.min, a.max + b.max, source);
    case Binary::subtract:
      if (is_log_sum_exp(node.input(1))) return {-endless, 0, {OutputActivation::log_softmax}};
      return computed(a.min - b.max, a.max - b.min, source);
    case Binary::multiply:
      return product(a, b, source);
    case Binary::divide:
      if (a.min >= 0 && summed(node.input(1)) == origin_of(node.input(0)))
        return probabilities(OutputActivation::softmax);
      return b.min > 0 ? product(a, {1 / b.max, 1 / b.min}, source) : Known{};
    case Binary::minimum:
      return {std::min(a.min, b.min), std::min(a.max, b.max), either(a, b).scores};
    case Binary::maximum:
      return {std::max(a.min, b.min), std::max(a.max, b.max), either(a, b).scores};
    default:
      return {};
  }
}

Known of_reduction(Value node, const Known& x) {
  const Reduce kind = node.attrs<ReduceAttrs>().kind;
  if (kind == Reduce::mean || kind == Reduce::min || kind == Reduce::max) return x;
  if (kind != Reduce::sum || node.type().elements() == 0) return {};
  const int64_t count = node.input(0).type().elements() / node.type().elements();
  return product(x, {static_cast<double>(count), static_cast<double>(count)}, x.scores.activation);
}

class Sweep {
 public:
  explicit Sweep(Graph& graph) : known_(graph.node_count()) {
    for (const Value value : graph.schedule()) {
      if (value.is_constant() || value->inputs.empty()) continue;
      Known& known = known_[value->id] = work_out(value);
      const bool holds_reals = is_float(value.dtype()) || value.quant();
      if (holds_reals && known.is(OutputActivation::none) && known.lies_in_unit_interval())
        known.scores = {OutputActivation::sigmoid};
    }
  }

  OutputScores scores_of(Value output) const {
    const Known stored = as_codes(known_[output->id], output.quant());
    const auto [activation, zero, one] = stored.scores;
    const bool holds = stored.are_logarithms() ||
                       recoded(stored, 1 / (one - zero), -zero / (one - zero)).lies_in_unit_interval();
    return holds ? stored.scores : OutputScores{};
  }

 private:
  // Only a constant that is no larger than a table is looked at.
  static Known of_constant(Value constant) {
    if (const std::optional<double> scalar = passes::scalar_of(constant)) return {*scalar, *scalar};
    if (constant.type().elements() == 0 || constant.type().elements() > 256) return {};
    const auto [min, max] = std::ranges::minmax(passes::elements_of(constant));
    return {min, max};
  }

  Known of(Value value) const {
    return value.is_constant() ? as_reals(of_constant(value), value.quant()) : known_[value->id];
  }

  Known work_out(Value node) const {
    const Value x = node.input(0);
    if (node.dtype() == DType::boolean) return {0, 1};
    if (node.is(ops::softmax_op)) {
      return node.attrs<SoftmaxAttrs>().log == 0 ? probabilities(OutputActivation::softmax)
                                                 : Known{-endless, 0, {OutputActivation::log_softmax}};
    }
    if (node.is(ops::unary_op)) return of_unary(node.attrs<UnaryAttrs>(), of(x));
    if (node.is(ops::binary_op)) {
      const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
      return clamped(of_binary(kind, node, of(x), of(node.input(1))), bounds);
    }
    if (node.is(ops::quantized_binary_op))
      return of_binary(node.attrs<QuantizedBinaryAttrs>().kind, node, of(x), of(node.input(1)));
    if (node.is(ops::reduce_op)) return of_reduction(node, of(x));
    if (node.is(ops::where_op)) return either(of(node.input(1)), of(node.input(2)));
    if (node.is(ops::concat_op)) {
      Known all = of(x);
      for (const Value part : node->inputs) all = either(all, of(part));
      return all;
    }
    // A table of probabilities converts or clamps them.
    if (node.is(ops::table_op))
      return x.quant() && node.quant() && !of(x).is(OutputActivation::none) ? of(x) : of(node.input(1));
    if (node.is(ops::flip_sign_op) && !x.quant())
      return recoded(of(x), 1, x.dtype() == DType::int8 ? 128 : -128);
    if (node.is(ops::cast_op) || (node.is(ops::view_op) && node.dtype() == x.dtype()))
      return x.quant() == node.quant() ? of(x) : as_reals(as_codes(of(x), x.quant()), node.quant());
    for (const Op* op : {&ops::quantize_op, &ops::dequantize_op, &ops::flip_sign_op, &ops::max_pool_op,
                         &ops::avg_pool_op, &ops::resize_op, &ops::pad_op}) {
      if (node.is(*op)) return of(x);
    }
    return passes::only_moves_elements(node) ? of(x) : Known{};
  }

  std::vector<Known> known_;
};

}  // namespace

const char* name_of(OutputActivation activation) {
  constexpr const char* names[] = {"none", "softmax", "log_softmax", "sigmoid", "log_sigmoid"};
  return names[static_cast<size_t>(activation)];
}

std::vector<OutputScores> describe_scores(Graph& graph) {
  const Sweep sweep(graph);
  std::vector<OutputScores> scores;
  for (const Value output : graph.outputs) scores.push_back(sweep.scores_of(output));
  return scores;
}

}  // namespace sprat

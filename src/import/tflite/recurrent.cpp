// Layers that keep variable tensors from call to call: LSTM, RNN and SVDF.
#include "import/lower/recurrent.h"

#include <algorithm>
#include <cmath>

#include "import/tflite/operators.h"
#include "ops/routines.h"

namespace sprat::tflite {
namespace {

// Of a cell, for the schema's number of a fused activation. None is a leaky ReLU of slope 1.
GateActivation cell_activation(int kind) {
  constexpr int tanh = 4;
  if (kind == 0) return {ActivationKind::leaky_relu, 1};
  if (kind != 1 && kind != tanh)
    fail(Code::unsupported, "activation {} is not supported in a recurrent layer", kind);
  return {kind == tanh ? ActivationKind::tanh : ActivationKind::relu};
}

Value activated(const GateActivation& activation, Value x) {
  if (activation.kind == ActivationKind::tanh) return ops::unary(Unary::tanh, x);
  return activation.kind == ActivationKind::relu ? ops::clamp(x, {.min = 0}) : x;
}

// Between the file's order of axes and [steps, batch, size].
Value time_first(Value x, bool is_so) {
  return is_so ? require_rank(x, 3) : ops::transpose(require_rank(x, 3), {1, 0, 2});
}

// Operand i as float32, with the scales that it has: an int32 bias's count here too.
Value real_operand(const NodeView& node, size_t i) {
  if (!node.has(i)) return {};
  const bool has_scales = node.spec(i).scales.size() != 0 && node[i].dtype() == DType::int32;
  const Value x = has_scales ? node.coded(i).reals() : node.real(i);
  require(is_float(x.dtype()), "input {} is {} without a scale", i, x.dtype());
  return ops::cast(x, DType::float32);
}

// x as the variable tensor `i` would hold it.
Value as_kept(const NodeView& node, size_t i, Value x) {
  const Quant quant = carried_quant(node.spec(i));
  return quant ? ops::quantize(x, node.spec(i).dtype(), quant) : x;
}

// Where one direction of an LSTM has its operands. Those of the gates go input, forget, candidate, output.
struct LstmOperands {
  size_t first;  // Of the input's weights. The next are at the offsets below.
  size_t state;  // The last output, and then the memory.
  size_t norms = SIZE_MAX - 4;

  size_t input_weights(size_t gate) const { return first + gate; }
  size_t output_weights(size_t gate) const { return first + 4 + gate; }
  size_t peephole(size_t gate) const { return first + 8 + std::min<size_t>(gate, 2); }
  size_t bias(size_t gate) const { return first + 11 + gate; }
  size_t projection() const { return first + 15; }
};

class Lstm {
 public:
  Lstm(const NodeView& node, const LstmOperands& at, bool backwards = false)
      : node_(node),
        at_(at),
        backwards_(backwards),
        activation_(cell_activation(node.options.byte(0))),
        couples_gates_(!node.has(at.input_weights(0))) {}

  // x is [steps, batch, inputs].
  Value run(Value x) const {
    const bool is_plain =
        !node_.has(at_.norms + 1) && !node_.has(at_.projection() + 1) && clip(2).unbounded();
    if (!x.quant()) return is_plain ? in_floats(x) : step_by_step(x);
    if (const Value codes = is_plain ? in_fixed_point(x) : Value()) return codes;
    return step_by_step(ops::dequantize(x));
  }

 private:
  Value operand(size_t i) const { return real_operand(node_, i); }
  Value needed(size_t i) const {
    require(node_.has(i), "input {} is missing", i);
    return operand(i);
  }
  Bounds clip(int field) const {
    const auto limit = node_.options.number<float>(field);
    return limit > 0 ? Bounds{-limit, limit} : Bounds();
  }
  Value state(size_t which, Value x) const {
    const Value kept = node_[at_.state + which];
    require(x.dims()[1] > 0, "the batch is empty");
    return ops::reshape(kept, {x.dims()[1], kept.elements() / x.dims()[1]});
  }

  // The primitive has the gates as input, output, forget, candidate. Where the input gate is 1 less the
  // forget gate, it is that gate of the negated sums.
  Value joined_gates(size_t (LstmOperands::*place)(size_t) const, size_t count = 4) const {
    constexpr size_t order[] = {0, 3, 1, 2};
    std::vector<Value> parts;
    for (const size_t gate : std::span(order).first(count)) {
      parts.push_back(gate == 0 && couples_gates_ ? ops::unary(Unary::neg, needed((at_.*place)(1)))
                                                  : needed((at_.*place)(gate)));
    }
    return ops::concat(parts, 0);
  }

  Value in_floats(Value x) const {
    RecurrentLayer layer = {joined_gates(&LstmOperands::input_weights), joined_gates(&LstmOperands::bias)};
    layer.operands = {
        .weights = joined_gates(&LstmOperands::output_weights),
        .output = state(0, x),
        .memory = state(1, x),
        .peepholes = node_.has(at_.peephole(1)) ? joined_gates(&LstmOperands::peephole, 3) : Value(),
        .projection = operand(at_.projection())};
    layer.attrs = recurrent_attrs(Cell::lstm);
    layer.attrs.backwards = backwards_ ? 1 : 0;
    layer.attrs.activations[1] = layer.attrs.activations[2] = activation_;
    layer.attrs.memory_clip = clip(1).max;
    const Recurrence result = recurrent(x, layer);
    node_.write(at_.state, result.output);
    node_.write(at_.state + 1, result.memory);
    return result.outputs;
  }

  // None unless it has the form that TFLite Micro runs.
  Value in_fixed_point(Value x) const {
    const TensorSpec& memory = node_.spec(at_.state + 1);
    if (couples_gates_ || backwards_ || node_.has(at_.peephole(1)) || node_.has(at_.projection()) ||
        activation_.kind != ActivationKind::tanh || memory.dtype() != DType::int16 || !memory.quant ||
        !node_[at_.state].quant()) {
      return {};
    }
    FixedLstm layer = {.memory_exponent = static_cast<int>(std::lround(std::log2(memory.quant.scale))),
                       .memory_clip = node_.options.number<float>(1),
                       .output = state(0, x)};
    layer.follows_litert = !node_.follows_micro() && x.dtype() == DType::int8 && layer.memory_exponent >= -15;
    const auto to_gate = [&](Value codes, Value weights) {
      const double step = double{codes.quant().scale} * weights.quant().scale;
      return to_q31(std::ldexp(layer.follows_litert ? static_cast<float>(step) : step, 12));
    };
    std::vector<Value> parts[3];
    for (size_t gate = 0; gate < 4; ++gate) {
      const Value from_input = node_[at_.input_weights(gate)];
      const Value from_output = node_[at_.output_weights(gate)];
      for (const Value weights : {from_input, from_output}) {
        if (!weights.quant() || weights.quant().zero_point != 0) return {};
      }
      layer.from_input[gate] = to_gate(x, from_input);
      layer.from_output[gate] = to_gate(layer.output, from_output);
      parts[0].push_back(ops::retag(from_input, {}));
      parts[1].push_back(ops::retag(from_output, {}));
      parts[2].push_back(node_[at_.bias(gate)]);
    }
    layer.input_weights = ops::concat(parts[0], 0);
    layer.output_weights = ops::concat(parts[1], 0);
    layer.bias = ops::concat(parts[2], 0);
    layer.memory = ops::view(node_[at_.state + 1],
                             {x.dtype(), joined(Dims{16 / bit_width(x.dtype())}, layer.output.dims())});
    const FixedRecurrence result = ops::lstm_q15(x, layer);
    node_.write(at_.state, ops::slice_axis(result.outputs, 0, x.dims()[0] - 1, 1));
    node_.write(at_.state + 1, result.memory);
    return result.outputs;
  }

  // With layer norms, a projection's bias or clip, or codes in any other form.
  Value step_by_step(Value x) const {
    const auto real = [](Value kept) { return kept.quant() ? ops::dequantize(kept) : kept; };
    Value output = real(state(0, x));
    Value memory = real(state(1, x));
    Value seen[4];
    Value weights[4];
    for (size_t gate = couples_gates_ ? 1 : 0; gate < 4; ++gate) {
      seen[gate] = ops::linear(x, {needed(at_.input_weights(gate))});
      weights[gate] = needed(at_.output_weights(gate));
    }
    const int64_t steps = x.dims()[0].pinned();
    require(steps > 0, "the sequence is empty");
    std::vector<Value> outputs;
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = backwards_ ? steps - 1 - done : done;
      const auto sum = [&](size_t gate) {
        Value total =
            without_axis(ops::slice_axis(seen[gate], 0, time, 1), 0) + ops::linear(output, {weights[gate]});
        if (gate != 2 && node_.has(at_.peephole(gate))) total = total + memory * operand(at_.peephole(gate));
        if (node_.has(at_.norms + gate))
          total = ops::layer_norm(total, operand(at_.norms + gate), {}, {.epsilon = 1e-8});
        return total + needed(at_.bias(gate));
      };
      const Value forget = ops::unary(Unary::sigmoid, sum(1));
      const Value input = couples_gates_ ? 1 - forget : ops::unary(Unary::sigmoid, sum(0));
      const Value next = ops::clamp(forget * memory + input * activated(activation_, sum(2)), clip(1));
      memory = real(as_kept(node_, at_.state + 1, next));
      Value shown = ops::unary(Unary::sigmoid, sum(3)) * activated(activation_, memory);
      if (node_.has(at_.projection()))
        shown = ops::linear(shown, {operand(at_.projection()), operand(at_.projection() + 1)}, clip(2));
      output = real(as_kept(node_, at_.state, shown));
      outputs.push_back(output);
    }
    node_.write(at_.state, as_kept(node_, at_.state, output));
    node_.write(at_.state + 1, as_kept(node_, at_.state + 1, memory));
    if (backwards_) std::ranges::reverse(outputs);
    return stacked(outputs, 0);
  }

  const NodeView& node_;
  LstmOperands at_;
  bool backwards_;
  GateActivation activation_;
  bool couples_gates_;
};

constexpr LstmOperands one_direction = {1, 18, 20};

Results lstm_step(const NodeView& node) {
  if (node.options.byte(3) != 0) fail(Code::unsupported, "the basic LSTM kernel is not supported");
  return without_axis(Lstm(node, one_direction).run(with_new_axis(require_rank(node[0], 2), 0)), 0);
}

Results lstm_sequence(const NodeView& node) {
  if (node.options.flag(5)) fail(Code::unsupported, "diagonal recurrent weights are not supported");
  const bool is_time_major = node.options.flag(3);
  return time_first(Lstm(node, one_direction).run(time_first(node[0], is_time_major)), is_time_major);
}

Results lstm_both_ways(const NodeView& node) {
  if (node.has(39)) fail(Code::unsupported, "an auxiliary input is not supported");
  const bool is_time_major = node.options.flag(4, true);
  const Value x = time_first(node[0], is_time_major);
  const std::vector<Value> both = {time_first(Lstm(node, {1, 35}).run(x), is_time_major),
                                   time_first(Lstm(node, {18, 37}, true).run(x), is_time_major)};
  return node.options.flag(3) ? Results(ops::concat(both, 2)) : both;
}

Value rnn(const NodeView& node, Value x, int activation) {
  require(node.has(1) && node.has(2), "its weights are missing");
  RecurrentLayer layer = {real_operand(node, 1),
                          real_operand(node, 3),
                          {.weights = real_operand(node, 2), .output = node[4]},
                          recurrent_attrs(Cell::rnn)};
  layer.attrs.activations[0] = cell_activation(activation);
  const Recurrence result = recurrent(x, layer);
  node.write(4, result.output);
  return result.outputs;
}

Results rnn_step(const NodeView& node) {
  return without_axis(rnn(node, with_new_axis(require_rank(node[0], 2), 0), node.options.byte(0)), 0);
}

Results rnn_sequence(const NodeView& node) {
  const bool is_time_major = node.options.flag(0);
  return time_first(rnn(node, time_first(node[0], is_time_major), node.options.byte(1)), is_time_major);
}

// Operands: x, the features' weights, the history's weights, the bias and the history. The integer kernels
// leave the activation to the result's range.
Results svdf(const NodeView& node) {
  const Value x = require_rank(node[0], 2);
  const Dims weights = require_rank(node[2], 2).dims();
  const int64_t rank = node.options.integer(0);
  require(rank > 0 && weights[0] % rank == 0 && weights[1] > 0, "weights {} do not have rank {}", weights,
          rank);
  const Dim outputs = weights[0] / rank;
  const Value before = ops::reshape(node[4], joined(Dims{x.dims()[0]}, weights));
  if (x.quant()) {
    const Quant result = node.result().quant;
    require(before.quant() && node[1].quant() && node[2].quant() && result, "an operand has no scale");
    const double step = before.quant().scale;
    const Value history =
        ops::svdf_advance(x, node[1], to_q31(double{x.quant().scale} * node[1].quant().scale / step), before);
    node.write(4, history);
    const Value bias =
        node.has(3) ? ops::reshape(node[3], {outputs}) : ops::full(node.graph, {DType::int32, {outputs}}, 0);
    return ops::svdf_weigh(history, node[2], bias, to_q31(step * node[2].quant().scale / result.scale),
                           result);
  }
  const Value newest = with_new_axis(ops::linear(x, {node.real(1)}), 2);
  const Value history = ops::concat({ops::slice_axis(before, 2, 1, weights[1] - 1), newest}, 2);
  node.write(4, history);
  const Value products = ops::reshape(history * node.real(2), {x.dims()[0], outputs, weights[1] * rank});
  const Value sums = ops::reduce_axes(Reduce::sum, products, {2}, false);
  return ops::clamp(node.has(3) ? sums + node[3] : sums, node.activation(1));
}

constexpr Operator recurrent_table[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lstm_both_ways},
    {"LSTM", lstm_step},
    {"RNN", rnn_step},
    {"SVDF", svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_sequence},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", rnn_sequence},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return recurrent_table; }

}  // namespace sprat::tflite

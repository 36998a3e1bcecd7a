// RNN, GRU and LSTM, unrolled. The inputs of all the steps are projected in one layer.
#include <algorithm>

#include "import/aten/run_time_quant.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

using Activation = std::function<Value(Value)>;

// In order, for all directions. Only those that have an alpha or a beta use one up.
std::vector<Activation> activations_of(const NodeView& node, std::vector<Name> names, int64_t directions) {
  const size_t each = names.size();
  const size_t count = each * static_cast<size_t>(directions);
  for (size_t i = 0; names.size() < count; ++i) names.push_back(Name(names[i]));
  if (node.has_attribute("activations")) names = node.attribute("activations").texts;
  require(names.size() >= count, "{} activations are too few", names.size());
  std::map<Name, size_t> used;
  std::vector<Activation> activations;
  for (const Name name : std::span(names).first(count)) {
    constexpr Name supported[] = {"Elu",      "HardSigmoid", "LeakyRelu", "Relu",           "Sigmoid",
                                  "Softplus", "Softsign",    "Tanh",      "ThresholdedRelu"};
    if (std::ranges::count(supported, name) == 0)
      fail(Code::unsupported, "activation '{}' is not supported", printable(name));
    std::vector<Attribute> own;
    for (const auto& [list, single] :
         {std::pair<Name, Name>("activation_alpha", "alpha"), {"activation_beta", "beta"}}) {
      if (find_operator("", name)->knows(single) && node.has_attribute(list) &&
          used[list] < node.attribute(list).reals.size())
        own.push_back({.name = single, .reals = {node.attribute(list).reals[used[list]++]}});
    }
    // `clip` bounds the gates. An LSTM's third activation takes its memory, which is not bounded.
    const bool takes_memory = each == 3 && activations.size() % each == 2;
    const double limit = takes_memory ? infinity : node.real("clip", infinity);
    activations.emplace_back([&node, name, own, limit](Value x) {
      NodeView call = node.with({ops::clamp(x, {-limit, limit})});
      call.attributes.clear();
      for (const Attribute& attribute : own) call.attributes[attribute.name] = &attribute;
      return lower_as(name, call).first();
    });
  }
  return activations;
}

// What one direction's steps share.
struct Cell {
  const NodeView& node;
  int64_t size;
  Value weights;    // [gates * size, size], for the hidden state.
  Value bias;       // Likewise.
  Value peepholes;  // May be none.
  std::span<const Activation> activations;
  bool dynamic;

  Value gate(Value all, int64_t first, int64_t count = 1) const {
    return ops::slice_axis(all, all.rank() - 1, first * size, count * size);
  }
  Value project(Value hidden, int64_t first, int64_t count) const {
    return ops::linear(dynamic ? round_dynamically(hidden) : hidden,
                       {ops::slice_axis(weights, 0, first * size, count * size), gate(bias, first, count)});
  }
};

// From the projected input and the state, which is the hidden state and for an LSTM the cell, to the next.
using Step = std::vector<Value> (*)(const Cell&, Value, const std::vector<Value>&);

std::vector<Value> plain_step(const Cell& cell, Value x, const std::vector<Value>& state) {
  return {cell.activations[0](x + cell.project(state[0], 0, 1))};
}

// The gates are update, reset and candidate.
std::vector<Value> gru_step(const Cell& cell, Value x, const std::vector<Value>& state) {
  const Value hidden = state[0];
  const Value gates = cell.activations[0](cell.gate(x, 0, 2) + cell.project(hidden, 0, 2));
  const Value reset = cell.gate(gates, 1);
  const Value recalled = cell.node.flag("linear_before_reset") ? reset * cell.project(hidden, 2, 1)
                                                               : cell.project(reset * hidden, 2, 1);
  const Value candidate = cell.activations[1](cell.gate(x, 2) + recalled);
  const Value update = cell.gate(gates, 0);
  // The shorter form would lose the state beside a huge candidate, which the usual tanh cannot give.
  if (cell.node.has_attribute("activations")) return {(1 - update) * candidate + update * hidden};
  return {candidate + update * (hidden - candidate)};
}

// The gates are input, output, forget and candidate.
std::vector<Value> lstm_step(const Cell& cell, Value x, const std::vector<Value>& state) {
  const Value sums = x + cell.project(state[0], 0, 4);
  const Value together = cell.activations[0](cell.gate(sums, 0, 3));
  const auto gate = [&](int64_t which, Value memory) {
    if (!cell.peepholes) return cell.gate(together, which);
    return cell.activations[0](cell.gate(sums, which) + cell.gate(cell.peepholes, which) * memory);
  };
  const Value input = gate(0, state[1]);
  const Value forget = cell.node.flag("input_forget") ? 1 - input : gate(2, state[1]);
  const Value memory = forget * state[1] + input * cell.activations[1](cell.gate(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Kind {
  Step step;
  int64_t gates;
  size_t states;
  std::vector<Name> activations;
  bool dynamic = false;
};

// A part of a concat is taken as it is, so that the passes still see how it was quantized.
Value element(Value x, int64_t index) {
  const bool is_part = x.is(ops::concat_op) && x.attrs<ConcatAttrs>().axis == 0 &&
                       std::ssize(x->inputs) == x.shape()[0] && index < x.shape()[0];
  return without_axis(is_part ? x.input(static_cast<size_t>(index)) : ops::slice_axis(x, 0, index, 1), 0);
}

// The hidden states [steps, 1, batch, size], and then the last state's parts, each [1, batch, size].
std::vector<Value> run_direction(const NodeView& node, const Kind& kind, Value x, int64_t direction,
                                 bool backwards, std::span<const Activation> activations) {
  const int64_t steps = x.shape()[0];
  const int64_t size = node[2].shape()[2];
  const int64_t width = kind.gates * size;
  const Value biases =
      node.has(3) ? element(node[3], direction) : ops::full(node.graph, {x.dtype(), {2 * width}}, 0);
  const Cell cell = {node,
                     size,
                     element(node[2], direction),
                     ops::slice_axis(biases, 0, width, width),
                     node.has(7) ? flattened(element(node[7], direction)) : Value(),
                     activations,
                     kind.dynamic};
  const Value projected = ops::linear(kind.dynamic ? round_dynamically(x) : x,
                                      {element(node[1], direction), ops::slice_axis(biases, 0, 0, width)});

  const Value zeros = ops::full(node.graph, {x.dtype(), {x.shape()[1], size}}, 0);
  std::vector<Value> state(kind.states, zeros);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!node.has(5 + i)) continue;
    state[i] = element(node.flag("layout") ? ops::move_axis(node[5 + i], 1, 0) : node[5 + i], direction);
    require(state[i].shape() == zeros.shape(), "an initial state has shape {}, not {}", state[i].shape(),
            zeros.shape());
  }
  std::vector<Value> hidden;
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t time = backwards ? steps - 1 - done : done;
    std::vector<Value> next = kind.step(cell, element(projected, time), state);
    Value output = next[0];
    if (node.has(4)) {
      const Value active = ops::binary(Binary::greater, along_axis(node[4], 0, 2), time);
      output = ops::where(active, output, zeros);
      for (size_t i = 0; i < state.size(); ++i) next[i] = ops::where(active, next[i], state[i]);
    }
    hidden.push_back(ops::with_rank(output, 4));
    state = next;
  }
  if (backwards) std::ranges::reverse(hidden);
  std::vector<Value> results = {ops::concat(hidden, 0)};
  for (Value part : state) {
    // An empty sequence ends with zeros, not with its initial state.
    if (node.has(4) && (node.has(5) || node.has(6)))
      part = ops::where(ops::binary(Binary::greater, along_axis(node[4], 0, 2), 0), part, zeros);
    results.push_back(ops::with_rank(part, 3));
  }
  return results;
}

Results unroll(const NodeView& node, const Kind& kind) {
  const size_t way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == 2 ? 2 : 1;
  require(node[0].rank() == 3 && node[2].rank() == 3 &&
              part_of(node[2].shape(), 0, 2) == Shape{directions, kind.gates * node[2].shape()[2]},
          "recurrent weights {} do not fit the input {}", node[2].shape(), node[0].shape());
  const bool batch_first = node.flag("layout");
  const Value x = batch_first ? ops::move_axis(node[0], 1, 0) : node[0];
  const std::vector<Activation> activations = activations_of(node, kind.activations, directions);
  const size_t each = kind.activations.size();
  std::vector<Value> results = run_direction(node, kind, x, 0, way == 1, std::span(activations).first(each));
  if (directions == 2) {
    const std::vector<Value> back = run_direction(node, kind, x, 1, true, std::span(activations).last(each));
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = ops::concat({results[i], back[i]}, i == 0 ? 1 : 0);
  }
  for (size_t i = 0; i < results.size() && batch_first; ++i)
    results[i] = ops::move_axis(results[i], i == 0 ? 2 : 1, 0);
  return Results(Item::List(results.begin(), results.end()));
}

Results rnn(const NodeView& node) { return unroll(node, {plain_step, 1, 1, {"Tanh"}}); }
Results gru(const NodeView& node) { return unroll(node, {gru_step, 3, 1, {"Sigmoid", "Tanh"}}); }
Results lstm(const NodeView& node) { return unroll(node, {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}); }

constexpr Operator recurrent_table[] = {
    {"GRU", wide<gru>, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"LSTM", wide<lstm>, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"RNN", wide<rnn>, 6, "activation_alpha activation_beta activations clip direction hidden_size layout"},
};

}  // namespace

// The weights are [directions, inputs, gates * size]. Inputs 8 to 11 are their scales and zero points, for
// each direction or for each of its outputs.
Results dynamic_lstm(const NodeView& node) {
  NodeView real = node;
  for (const size_t i : {1, 2}) {
    require(node[i].rank() == 3 && node[i].shape()[0] <= 2,
            "weights of shape {} are not one matrix for each direction", node[i].shape());
    std::vector<Value> directions;
    for (int64_t direction = 0; direction < node[i].shape()[0]; ++direction) {
      const auto own = [&](size_t index) { return element(node[index], direction); };
      directions.push_back(
          ops::with_rank(dequantize_with(ops::transpose(own(i), {1, 0}), own(6 + 2 * i), own(7 + 2 * i)), 3));
    }
    real.inputs[i] = ops::concat(directions, 0);
  }
  return unroll(real, {lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, true});
}

std::span<const Operator> recurrent_operators() { return recurrent_table; }

}  // namespace sprat::onnx

// RNN, GRU and LSTM.
#include "import/lower/recurrent.h"

#include <algorithm>

#include "import/onnx/activation_names.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

// In order, for all directions. Only those that have an alpha or a beta use one up.
std::vector<GateActivation> activations_of(const NodeView& node, size_t count) {
  const std::vector<Name>& names = node.attribute("activations").texts;
  require(names.size() >= count, "{} activations are too few", names.size());
  std::map<Name, size_t> used;
  const auto next = [&](Name list, double absent) -> double {
    if (!node.has_attribute(list) || used[list] >= node.attribute(list).reals.size()) return absent;
    return node.attribute(list).reals[used[list]++];
  };
  std::vector<GateActivation> activations;
  for (const Name name : std::span(names).first(count)) {
    const auto* found = std::ranges::find(activation_names, name, &ActivationName::name);
    if (found == std::end(activation_names))
      fail(Code::unsupported, "activation '{}' is not supported", printable(name));
    activations.push_back({found->kind, found->parameters > 0 ? next("activation_alpha", found->alpha) : 0,
                           found->parameters > 1 ? next("activation_beta", found->beta) : 0});
  }
  return activations;
}

// A part of a concat is taken as it is, so that the passes still see how it was quantized.
Value element(Value x, int64_t index) {
  const bool is_part = x.is(ops::concat_op) && x.attrs<ConcatAttrs>().axis == 0 && index < x.dims()[0] &&
                       std::ranges::all_of(x->inputs, [](Value part) { return part.dims()[0] == 1; });
  return without_axis(is_part ? x.input(static_cast<size_t>(index)) : ops::slice_axis(x, 0, index, 1), 0);
}

RecurrentLayer layer_of(const NodeView& node, int64_t direction, const RecurrentAttrs& attrs) {
  const auto state = [&](size_t index) {
    if (!node.has(index)) return Value();
    return element(node.flag("layout") ? ops::move_axis(node[index], 1, 0) : node[index], direction);
  };
  const auto bias = [&](int64_t half) {
    const Dim size = node[2].dims()[1];
    return node.has(3) ? ops::slice_axis(element(node[3], direction), 0, half * size, size) : Value();
  };
  return {element(node[1], direction),
          bias(0),
          {.weights = element(node[2], direction),
           .bias = bias(1),
           .output = state(5),
           .memory = state(6),
           .peepholes = node.has(7) ? flattened(element(node[7], direction)) : Value(),
           .lengths = node.has(4) ? ops::cast(flattened(node[4]), DType::int32) : Value()},
          attrs};
}

Results recurrent_layer(const NodeView& node, Cell cell, bool quantized = false) {
  const size_t way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == 2 ? 2 : 1;
  require(node[0].rank() == 3 && node[2].rank() == 3 && node[2].dims()[0] == directions &&
              node[2].dims()[1] == gates_of(cell) * node[2].dims()[2],
          "recurrent weights {} do not fit the input {}", node[2].dims(), node[0].dims());
  RecurrentAttrs attrs = recurrent_attrs(cell);
  attrs.clip = node.real("clip", infinity);
  attrs.linear_before_reset = node.flag("linear_before_reset") ? 1 : 0;
  attrs.input_forget = node.flag("input_forget") ? 1 : 0;
  attrs.quantizes_state = quantized ? 1 : 0;
  const int64_t each = activations_in(cell);
  std::vector<GateActivation> activations;
  if (node.has_attribute("activations"))
    activations = activations_of(node, static_cast<size_t>(each * directions));

  const bool batch_first = node.flag("layout");
  const Value x = batch_first ? ops::move_axis(node[0], 1, 0) : node[0];
  std::vector<Value> outputs, last_outputs, memories;
  for (int64_t direction = 0; direction < directions; ++direction) {
    attrs.backwards = way == 1 || direction == 1 ? 1 : 0;
    if (!activations.empty()) std::copy_n(activations.begin() + direction * each, each, attrs.activations);
    const Recurrence result = recurrent(x, layer_of(node, direction, attrs));
    outputs.push_back(with_new_axis(result.outputs, 1));
    last_outputs.push_back(result.output);
    memories.push_back(result.memory);
  }
  const auto joined = [&](const std::vector<Value>& parts, int64_t axis) {
    return batch_first ? ops::move_axis(ops::concat(parts, axis), axis + 1, 0) : ops::concat(parts, axis);
  };
  Results results = {joined(outputs, 1), joined(last_outputs, 0)};
  if (cell == Cell::lstm) results.items.emplace_back(joined(memories, 0));
  return results;
}

Results rnn(const NodeView& node) { return recurrent_layer(node, Cell::rnn); }
Results gru(const NodeView& node) { return recurrent_layer(node, Cell::gru); }
Results lstm(const NodeView& node) { return recurrent_layer(node, Cell::lstm); }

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
    require(is_8_bit(node[i].dtype()), "weights must be int8 or uint8, not {}", node[i].dtype());
    std::vector<Value> directions;
    for (int64_t direction = 0; direction < node[i].shape()[0]; ++direction) {
      const auto own = [&](size_t index) { return element(node[index], direction); };
      directions.push_back(
          ops::with_rank(dequantize_with(ops::transpose(own(i), {1, 0}), own(6 + 2 * i), own(7 + 2 * i)), 3));
    }
    real.inputs[i] = ops::concat(directions, 0);
  }
  return recurrent_layer(real, Cell::lstm, true);
}

std::span<const Operator> recurrent_operators() { return recurrent_table; }

}  // namespace sprat::onnx

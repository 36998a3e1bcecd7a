// Branches, loops and sequences of tensors. None is left in the graph: all are decided while tracing.
#include <algorithm>

#include "import/onnx/interpreter.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

const Body& body_of(const NodeView& node, Name name) {
  require(node.attribute(name).graph != nullptr, "attribute '{}' is no graph", name);
  return *node.attribute(name).graph;
}

bool holds(const NodeView& node, Value condition) { return node.with({condition}).read_integer(0) != 0; }

Results branch(const NodeView& node) {
  const Body& taken = body_of(node, holds(node, node[0]) ? "then_branch" : "else_branch");
  return Results(node.interpreter.run_subgraph(taken, node.scope, {}));
}

Value stacked(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail(Code::unsupported, "a loop that gathers results but never runs is not supported");
  axis = wrap_axis(axis, parts[0].rank() + 1);
  for (Value& part : parts) part = with_new_axis(ops::retag(part, {}), axis);
  return ops::concat(parts, axis);
}

// A loop's results so far. Its body gives the values that it carries, and then those that it gathers.
struct Turns {
  Item::List carried;
  std::vector<std::vector<Value>> gathered;

  Turns(Item::List initial, size_t results) : carried(std::move(initial)) {
    require(results >= carried.size(), "a loop carries {} values, but its body gives {}", carried.size(),
            results);
    gathered.resize(results - carried.size());
  }

  void take(std::span<const Item> results) {
    std::ranges::copy(results.first(carried.size()), carried.begin());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[carried.size() + i].tensor());
  }
};

Results loop(const NodeView& node) {
  const Body& body = body_of(node, "body");
  require(node.inputs.size() >= 2 && !body.outputs.empty(), "a loop needs a count and a condition");
  const int64_t count = node.has(0) ? node.read_integer(0) : INT64_MAX;
  Value condition = node.has(1) ? node[1] : node.graph.scalar<uint8_t>(1);
  Turns turns({node.inputs.begin() + 2, node.inputs.end()}, body.outputs.size() - 1);
  for (int64_t turn = 0; turn < count && (!node.has(1) || holds(node, condition)); ++turn) {
    Item::List arguments = {node.graph.scalar(turn), ops::cast(condition, DType::boolean)};
    arguments.insert(arguments.end(), turns.carried.begin(), turns.carried.end());
    const Item::List results = node.interpreter.run_subgraph(body, node.scope, arguments);
    condition = results[0].tensor();
    turns.take(std::span(results).subspan(1));
  }
  for (const std::vector<Value>& parts : turns.gathered) turns.carried.emplace_back(stacked(parts, 0));
  return Results(turns.carried);
}

Results scan(const NodeView& node) {
  if (node.opset < 9) fail(Code::unsupported, "Scan is supported from opset 9");
  const Body& body = body_of(node, "body");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(node.inputs), "{} of {} inputs cannot be scanned", scanned,
          node.inputs.size());
  const auto setting = [&](Name name, size_t i) {
    return node.has_attribute(name) && i < node.attribute(name).integers.size()
               ? node.attribute(name).integers[i]
               : 0;
  };
  Turns turns({node.inputs.begin(), node.inputs.end() - scanned}, body.outputs.size());
  std::vector<Value> sequences;
  for (size_t i = 0; i < static_cast<size_t>(scanned); ++i) {
    Value x = node[turns.carried.size() + i];
    x = ops::move_axis(x, NodeView::checked_axis(setting("scan_input_axes", i), x.rank()), 0);
    sequences.push_back(setting("scan_input_directions", i) != 0 ? reversed_along(x, 0) : x);
    require(x.shape()[0] == sequences[0].shape()[0], "the scanned inputs differ in length");
  }
  for (int64_t turn = 0; turn < sequences[0].shape()[0]; ++turn) {
    Item::List arguments = turns.carried;
    for (const Value x : sequences) arguments.emplace_back(without_axis(ops::slice_axis(x, 0, turn, 1), 0));
    turns.take(node.interpreter.run_subgraph(body, node.scope, arguments));
  }
  for (size_t i = 0; i < turns.gathered.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) std::ranges::reverse(turns.gathered[i]);
    turns.carried.emplace_back(stacked(turns.gathered[i], setting("scan_output_axes", i)));
  }
  return Results(turns.carried);
}

Results as_sequence(Item::List tensors) { return Results(Item::List(1, Item(std::move(tensors)))); }

// From input `index`, or else `last`, which is also the furthest allowed.
ptrdiff_t position_in(const NodeView& node, size_t index, ptrdiff_t last) {
  const ptrdiff_t size = std::ssize(node.item(0).list());
  const int64_t given = node.has(index) ? node.read_integer(index) : last;
  require(given >= -size && given <= last, "a sequence of {} has no position {}", size, given);
  return given < 0 ? given + size : given;
}

Results sequence_empty(const NodeView&) { return as_sequence({}); }

Results sequence_construct(const NodeView& node) {
  const std::vector<Value> tensors = node.tensors();
  return as_sequence({tensors.begin(), tensors.end()});
}

Results sequence_length(const NodeView& node) {
  return node.graph.scalar<int64_t>(std::ssize(node.item(0).list()));
}

Results sequence_at(const NodeView& node) {
  const Item::List& items = node.item(0).list();
  require(!items.empty(), "the sequence is empty");
  return items[position_in(node, 1, std::ssize(items) - 1)].tensor();
}

Results sequence_insert(const NodeView& node) {
  Item::List items = node.item(0).list();
  items.insert(items.begin() + position_in(node, 2, std::ssize(items)), node[1]);
  return as_sequence(items);
}

Results sequence_erase(const NodeView& node) {
  Item::List items = node.item(0).list();
  require(!items.empty(), "the sequence is empty");
  items.erase(items.begin() + position_in(node, 1, std::ssize(items) - 1));
  return as_sequence(items);
}

Results split_to_sequence(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = node.axis(x, 0);
  if (!node.has(1) && !node.flag("keepdims", true))
    return as_sequence(call_aten(node.graph, "aten::unbind_copy.int_out", {x, axis}).list());
  const std::vector<int64_t> sizes = node.has(1) ? node.read_integers(1) : std::vector<int64_t>{1};
  const Item split =
      node.has(1) && node[1].rank() > 0 ? Item(Item::List(sizes.begin(), sizes.end())) : Item(sizes[0]);
  return as_sequence(call_aten(node.graph, "aten::split_copy.Tensor_out", {x, split, axis}).list());
}

Results concat_from_sequence(const NodeView& node) {
  NodeView parts = node;
  parts.inputs = node.item(0).list();
  return node.flag("new_axis") ? stacked(parts.tensors(), node.integer("axis")) : lower_as("Concat", parts);
}

constexpr Operator control_table[] = {
    {"ConcatFromSequence", concat_from_sequence, 1, "axis new_axis"},
    {"If", branch, 1, "else_branch then_branch"},
    {"Loop", loop, any_number, "body"},
    {"Scan", scan, any_number,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
    {"SequenceAt", sequence_at, 2},
    {"SequenceConstruct", sequence_construct, any_number},
    {"SequenceEmpty", sequence_empty, 0, "dtype"},
    {"SequenceErase", sequence_erase, 2},
    {"SequenceInsert", sequence_insert, 3},
    {"SequenceLength", sequence_length},
    {"SplitToSequence", split_to_sequence, 2, "axis keepdims"},
};

}  // namespace

std::span<const Operator> control_operators() { return control_table; }

}  // namespace sprat::onnx

// Branches and loops. They become sub-programs, unless they are decided while tracing: a condition that is
// known, a short loop, or one that works on sequences.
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

Results results_of(const std::vector<Value>& values) {
  return Results(Item::List(values.begin(), values.end()));
}

Results branch(const NodeView& node) {
  const Body& if_true = body_of(node, "then_branch");
  const Body& if_false = body_of(node, "else_branch");
  const bool gives_tensors = std::ranges::count(if_true.outputs, 0, &ValueInfo::element_type) == 0;
  if (gives_tensors && !ops::is_worth_inlining(node[0])) {
    std::vector<Name> names;
    std::ranges::set_union(if_true.captured, if_false.captured, std::back_inserter(names));
    if (const auto captured = node.interpreter.tensors_named(names, node.scope)) {
      return results_of(ops::branch(node[0], *captured, node.interpreter.detached(if_true, names, node.scope),
                                    node.interpreter.detached(if_false, names, node.scope)));
    }
  }
  return Results(node.interpreter.run_subgraph(holds(node, node[0]) ? if_true : if_false, node.scope, {}));
}

// What Loop and Scan have in common. The body gives the values that it carries, and then those that it
// gathers.
struct Repetition {
  const NodeView& node;
  const Body& body;
  Value count;
  bool has_condition = false;  // The first carried value then says whether to go on.
  Item::List carried;
  std::vector<Value> scanned;  // The body takes a row of each, after the carried values.
  bool takes_turn = false;     // Before them.

  size_t gathered() const { return body.outputs.size() - carried.size(); }
};

// An open dimension is taken as 0, as in ONNX Runtime.
std::optional<TensorType> declared_type(const ValueInfo& info) {
  if (info.element_type == 0 || !info.shape) return std::nullopt;
  TensorType type = {checked_element_type(info.element_type), *info.shape};
  for (int64_t& size : type.shape) size = std::max<int64_t>(size, 0);
  return type;
}

Value no_rows(Graph& graph, const ValueInfo& info) {
  const std::optional<TensorType> row = declared_type(info);
  if (!row)
    fail(Code::unsupported, "the loop never runs, and the file gives '{}' no shape", printable(info.name));
  return ops::full(graph, {row->dtype, joined(Shape{0}, row->shape)}, 0);
}

// If it `may_give_up`, gives none for a loop that turns out to be long, or to depend on data.
std::optional<Item::List> unrolled(const Repetition& loop, bool may_give_up) {
  constexpr int64_t most_turns = 16;
  constexpr size_t most_nodes = 2000;
  const NodeView& node = loop.node;
  if (may_give_up && loop.count && !loop.count.is_constant()) return std::nullopt;
  const int64_t count = loop.count ? node.with({loop.count}).read_integer(0) : INT64_MAX;
  if (may_give_up && !loop.has_condition && count > most_turns) return std::nullopt;
  const size_t nodes_before = node.graph.node_count();
  Item::List carried = loop.carried;
  std::vector<std::vector<Value>> gathered(loop.gathered());
  for (int64_t turn = 0; turn < count; ++turn) {
    if (may_give_up && loop.has_condition && !carried[0].tensor().is_constant()) return std::nullopt;
    if (loop.has_condition && !holds(node, carried[0].tensor())) break;
    if (may_give_up && (turn == most_turns || node.graph.node_count() - nodes_before > most_nodes))
      return std::nullopt;
    Item::List arguments = carried;
    if (loop.takes_turn) arguments.emplace(arguments.begin(), node.graph.scalar(turn));
    for (const Value x : loop.scanned)
      arguments.emplace_back(without_axis(ops::slice_axis(x, 0, turn, 1), 0));
    const Item::List results = node.interpreter.run_subgraph(loop.body, node.scope, arguments);
    std::copy_n(results.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[carried.size() + i].tensor());
  }
  for (const std::vector<Value>& rows : gathered)
    carried.emplace_back(rows.empty() ? no_rows(node.graph, loop.body.outputs[carried.size()])
                                      : stacked(rows, 0));
  return carried;
}

Item::List as_subprogram(const Repetition& loop, const std::vector<Value>& captured) {
  ops::Loop made = {.count = loop.count, .captured = loop.scanned};
  for (const Item& value : loop.carried) made.carried.push_back(value.tensor());
  if (loop.has_condition) made.condition = made.carried[0];
  made.captured.insert(made.captured.end(), captured.begin(), captured.end());
  for (const ValueInfo& row : std::span(loop.body.outputs).last(loop.gathered()))
    made.rows.push_back(declared_type(row));
  made.body = [subgraph = loop.node.interpreter.detached(loop.body, loop.body.captured, loop.node.scope),
               first_scanned = 1 + loop.carried.size(), scanned = loop.scanned.size(),
               takes_turn = loop.takes_turn,
               has_condition = loop.has_condition](Graph& graph, std::vector<Value> arguments) {
    for (Value& x : std::span(arguments).subspan(first_scanned, scanned))
      x = ops::gather(x, arguments[0], {});
    if (!takes_turn) arguments.erase(arguments.begin());
    std::vector<Value> results = subgraph(graph, arguments);
    const Value goes_on = has_condition ? results[0] : graph.scalar<uint8_t>(1);
    results.insert(results.begin(), goes_on);
    return results;
  };
  return results_of(ops::loop(loop.node.graph, made)).items;
}

Item::List repeat(const Repetition& loop) {
  const NodeView& node = loop.node;
  require(loop.body.outputs.size() >= loop.carried.size(), "a loop carries {} values, but its body gives {}",
          loop.carried.size(), loop.body.outputs.size());
  std::optional<std::vector<Value>> captured;
  if (node.graph.allows_subprograms && std::ranges::all_of(loop.carried, &Item::is_tensor))
    captured = node.interpreter.tensors_named(loop.body.captured, node.scope);
  const Value in_own_layer = node.graph.scalar(0.0F);
  if (std::optional<Item::List> results = unrolled(loop, captured.has_value())) return std::move(*results);
  node.graph.continue_layer(in_own_layer);
  return as_subprogram(loop, *captured);
}

// The body takes and gives the condition as it does a carried value.
Results loop(const NodeView& node) {
  require(node.inputs.size() >= 2, "a loop needs a count and a condition");
  Item::List carried(node.inputs.begin() + 1, node.inputs.end());
  carried[0] = ops::cast(node.has(1) ? node[1] : node.graph.scalar<uint8_t>(1), DType::boolean);
  const Item::List results =
      repeat({node, body_of(node, "body"), node.optional(0), node.has(1), carried, {}, true});
  return Results(Item::List(results.begin() + 1, results.end()));
}

Results scan(const NodeView& node) {
  if (node.opset < 9) fail(Code::unsupported, "Scan is supported from opset 9");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(node.inputs), "{} of {} inputs cannot be scanned", scanned,
          node.inputs.size());
  const auto setting = [&](Name name, size_t i) {
    return node.has_attribute(name) && i < node.attribute(name).integers.size()
               ? node.attribute(name).integers[i]
               : 0;
  };
  Repetition loop = {.node = node,
                     .body = body_of(node, "body"),
                     .carried = {node.inputs.begin(), node.inputs.end() - scanned}};
  for (size_t i = 0; i < static_cast<size_t>(scanned); ++i) {
    Value x = node[loop.carried.size() + i];
    x = ops::move_axis(x, NodeView::checked_axis(setting("scan_input_axes", i), x.rank()), 0);
    loop.scanned.push_back(setting("scan_input_directions", i) != 0 ? reversed_along(x, 0) : x);
    require(x.dims()[0] == loop.scanned[0].dims()[0], "the scanned inputs differ in length");
  }
  loop.count = ops::size(node.graph, loop.scanned[0].dims()[0]);
  Item::List results = repeat(loop);
  for (size_t i = 0; i < loop.gathered(); ++i) {
    Value rows = results[loop.carried.size() + i].tensor();
    if (setting("scan_output_directions", i) != 0) rows = reversed_along(rows, 0);
    results[loop.carried.size() + i] =
        ops::move_axis(rows, 0, wrap_axis(setting("scan_output_axes", i), rows.rank()));
  }
  return Results(results);
}

constexpr Operator control_table[] = {
    {"If", branch, 1, "else_branch then_branch"},
    {"Loop", loop, any_number, "body"},
    {"Scan", scan, any_number,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
};

}  // namespace

std::span<const Operator> control_operators() { return control_table; }

}  // namespace sprat::onnx

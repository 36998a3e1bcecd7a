// Branches and loops. They become sub-programs, unless they are decided while tracing: a condition that is
// known, a short loop, or one that does more with a sequence than add to it.
#include "import/onnx/control.h"

#include <algorithm>

#include "import/onnx/interpreter.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

const Body& body_of(const NodeView& node, Name name) {
  require(node.attribute(name).graph != nullptr, "attribute '{}' is no graph", name);
  return *node.attribute(name).graph;
}

bool holds(const NodeView& node, Value condition) {
  return node.with({ops::fold_sizes(condition)}).read_integer(0) != 0;
}

Results results_of(const std::vector<Value>& values) {
  return Results(Item::List(values.begin(), values.end()));
}

ops::Body side_of(const NodeView& node, const Body& body, const std::vector<Name>& captured) {
  return [subgraph = node.interpreter.detached(body, captured, node.scope)](
             Graph& graph, const std::vector<Value>& arguments) {
    std::vector<Value> results;
    for (const Item& result : subgraph(graph, {arguments.begin(), arguments.end()}))
      results.push_back(result.tensor());
    return results;
  };
}

Results branch(const NodeView& node) {
  const Body& if_true = body_of(node, "then_branch");
  const Body& if_false = body_of(node, "else_branch");
  const bool gives_tensors = std::ranges::count(if_true.outputs, 0, &ValueInfo::element_type) == 0;
  if (gives_tensors && (ops::count_varies(node.graph, ops::is_flag_of_found_sizes(node[0])) ||
                        !ops::is_worth_inlining(node[0]))) {
    std::vector<Name> names;
    std::ranges::set_union(if_true.captured, if_false.captured, std::back_inserter(names));
    if (const auto captured = node.interpreter.tensors_named(names, node.scope)) {
      return results_of(
          ops::branch({node[0], *captured, side_of(node, if_true, names), side_of(node, if_false, names)}));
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
  if (may_give_up && loop.count && ops::count_varies(node.graph, !loop.count.is_constant()))
    return std::nullopt;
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

// The nodes of a graph that read a name. Null stands for a subgraph or an output.
std::vector<const Operation*> readers_of(Name name, const Body& body, const NodeView& node) {
  node.graph.count_tracing(body.operations.size() / 8);
  std::vector<const Operation*> readers(std::ranges::count(body.outputs, name, &ValueInfo::name));
  for (const Operation& operation : body.operations) {
    readers.insert(readers.end(), std::ranges::count(operation.inputs, name), &operation);
    for (const Attribute& attribute : operation.attributes) {
      if (attribute.graph && std::ranges::count(attribute.graph->captured, name) != 0)
        readers.push_back(nullptr);
    }
  }
  return readers;
}

bool is_operator(const Operation* operation, Name type) {
  return operation != nullptr && operation->domain.empty() && operation->type == type;
}

// How a sequence that a Loop carries is joined, if its turns only append to it and nothing else reads it.
std::optional<ops::Joint> joint_of(const Repetition& loop, size_t carried) {
  const NodeView& node = loop.node;
  if (!loop.takes_turn || carried == 0 || carried + 1 >= loop.body.inputs.size()) return {};
  for (Name name = loop.body.inputs[carried + 1].name;;) {
    const std::vector<const Operation*> readers = readers_of(name, loop.body, node);
    if (readers.size() != 1) return {};
    if (name == loop.body.outputs[carried].name) break;
    const bool appends = is_operator(readers[0], "SequenceInsert") && readers[0]->inputs.size() == 2;
    if (!appends || readers[0]->outputs.size() != 1) return {};
    name = readers[0]->outputs[0];
  }
  const auto own = std::ranges::find_if(node.scope.body.operations, [&](const Operation& each) {
    return each.outputs.size() >= carried && each.outputs[0] == node.first_output &&
           !node.first_output.empty();
  });
  if (own == node.scope.body.operations.end()) return {};
  const std::vector<const Operation*> readers = readers_of(own->outputs[carried - 1], node.scope.body, node);
  if (readers.size() != 1 || !is_operator(readers[0], "ConcatFromSequence")) return {};
  ops::Joint joint;
  for (const Attribute& attribute : readers[0]->attributes) {
    if (attribute.integers.size() != 1) return {};
    if (attribute.name == "axis") joint.axis = attribute.integers[0];
    if (attribute.name == "new_axis") joint.new_axis = attribute.integers[0] != 0;
  }
  return joint;
}

// For each carried value, none if it is a tensor. None at all if one is neither that nor only added to.
using Joints = std::vector<std::optional<ops::Joint>>;

std::optional<Joints> joints_of(const Repetition& loop) {
  Joints joints;
  for (const Item& value : loop.carried) {
    joints.push_back(value.is_list() ? joint_of(loop, joints.size()) : std::nullopt);
    if (!value.is_tensor() && !joints.back()) return {};
  }
  return joints;
}

// Each turn starts with empty sequences, and gives what it has added to them last.
struct Turn {
  DetachedBody subgraph;
  Joints joints;
  size_t scanned;
  bool takes_turn;
  bool has_condition;

  std::vector<Value> operator()(Graph& graph, const std::vector<Value>& arguments) const {
    auto next = arguments.begin() + 1;
    Item::List items(takes_turn ? 1 : 0, arguments[0]);
    for (const std::optional<ops::Joint>& joint : joints)
      items.push_back(joint ? Item::List() : Item(*next++));
    for (size_t i = 0; i < scanned; ++i) items.emplace_back(ops::gather(*next++, arguments[0], {}));
    items.insert(items.end(), next, arguments.end());
    items = subgraph(graph, items);

    std::vector<Value> results = {has_condition ? items[0].tensor() : graph.scalar<uint8_t>(1)};
    for (size_t i = 0; i < items.size(); ++i) {
      if (i >= joints.size() || !joints[i]) results.push_back(items[i].tensor());
    }
    for (size_t i = 0; i < joints.size(); ++i) {
      if (joints[i]) results.push_back(rows_of(graph, items[i].list(), *joints[i]));
    }
    return results;
  }
};

Item::List as_subprogram(const Repetition& loop, const Joints& joints, const std::vector<Value>& captured) {
  ops::Loop made = {.count = loop.count, .captured = loop.scanned};
  for (const Item& value : loop.carried) {
    if (value.is_tensor()) made.carried.push_back(value.tensor());
  }
  if (loop.has_condition) made.condition = made.carried[0];
  made.captured.insert(made.captured.end(), captured.begin(), captured.end());
  for (const ValueInfo& row : std::span(loop.body.outputs).last(loop.gathered()))
    made.rows.push_back(declared_type(row));
  made.joined = joints.size() - made.carried.size();
  made.rows.resize(made.rows.size() + made.joined);
  made.body = Turn{loop.node.interpreter.detached(loop.body, loop.body.captured, loop.node.scope), joints,
                   loop.scanned.size(), loop.takes_turn, loop.has_condition};
  const std::vector<Value> given = ops::loop(loop.node.graph, made);

  const auto end_of_tensors = given.end() - static_cast<ptrdiff_t>(made.joined);
  auto tensor = given.begin();
  auto rows = end_of_tensors;
  Item::List results;
  for (const Item& before : loop.carried) {
    if (before.is_tensor()) {
      results.emplace_back(*tensor++);
      continue;
    }
    Item::List sequence = before.list();
    sequence.emplace_back(Item::List{*rows++});
    results.emplace_back(std::move(sequence));
  }
  results.insert(results.end(), tensor, end_of_tensors);
  return results;
}

Item::List repeat(const Repetition& loop) {
  const NodeView& node = loop.node;
  require(loop.body.outputs.size() >= loop.carried.size(), "a loop carries {} values, but its body gives {}",
          loop.carried.size(), loop.body.outputs.size());
  const std::optional<Joints> joints = node.graph.allows_subprograms ? joints_of(loop) : std::nullopt;
  std::optional<std::vector<Value>> captured;
  if (joints) captured = node.interpreter.tensors_named(loop.body.captured, node.scope);
  const std::string name = node.graph.layer_name(node.graph.scalar(0.0F));
  if (std::optional<Item::List> results = unrolled(loop, captured.has_value())) return std::move(*results);
  node.graph.begin_layer(name);
  return as_subprogram(loop, *joints, *captured);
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

Value rows_of(Graph& graph, const Item::List& sequence, const ops::Joint& joint) {
  std::vector<Value> rows;
  for (const Item& item : sequence)
    rows.push_back(item.is_list() ? item.list().at(0).tensor() : ops::as_rows(item.tensor(), joint));
  return ops::all_rows(graph, rows);
}

std::span<const Operator> control_operators() { return control_table; }

}  // namespace sprat::onnx

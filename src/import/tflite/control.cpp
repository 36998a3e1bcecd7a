// Branches, loops, calls and resource variables. Branches and loops become sub-programs, unless their bodies
// touch state: those are decided while tracing.
#include "import/tflite/operators.h"

namespace sprat::tflite {
namespace {

Value as_condition(const std::vector<Value>& results) {
  require(!results.empty() && results[0].elements() == 1, "a condition must be one boolean");
  return ops::reshape(ops::cast(results[0], DType::boolean), {});
}

bool holds(Value condition) { return ops::read_sizes(condition)[0] != 0; }

bool can_detach(const NodeView& node) {
  const std::vector<int32_t>& callees = node.operation.callees;
  return node.graph.allows_subprograms && !node.interpreter.touches_state(callees[0]) &&
         !node.interpreter.touches_state(callees[1]);
}

Results branch(const NodeView& node) {
  std::vector<Value> arguments = node.all();
  const Value condition = as_condition(arguments);
  arguments.erase(arguments.begin());
  const std::vector<int32_t>& sides = node.operation.callees;
  if (ops::is_worth_inlining(condition) || !can_detach(node))
    return node.interpreter.call(sides[holds(condition) ? 0 : 1], arguments);
  return ops::branch(
      {condition, arguments, node.interpreter.detached(sides[0]), node.interpreter.detached(sides[1])});
}

// A loop passes everything from turn to turn, weights too. What its body hands on untouched is captured
// instead, and so stays constant.
Results loop(const NodeView& node) {
  const int32_t test = node.operation.callees[0];
  const int32_t body = node.operation.callees[1];
  const Subgraph& own = node.interpreter.file().subgraphs[body];
  std::vector<Value> values = node.all();
  require(own.inputs.size() == values.size() && own.outputs.size() == values.size(),
          "it carries {} values, but its body takes {} and gives {}", values.size(), own.inputs.size(),
          own.outputs.size());
  if (!can_detach(node)) {
    while (holds(as_condition(node.interpreter.call(test, values))))
      values = node.interpreter.call(body, values);
    return values;
  }
  ops::Loop made = {.condition = as_condition(node.interpreter.call(test, values))};
  std::vector<size_t> places;  // Of the carried values, and then of the captured ones.
  for (const bool changes : {true, false}) {
    for (size_t i = 0; i < values.size(); ++i) {
      if ((own.inputs[i] != own.outputs[i]) != changes) continue;
      places.push_back(i);
      (changes ? made.carried : made.captured).push_back(values[i]);
    }
  }
  made.body = [places, carried = made.carried.size(), step = node.interpreter.detached(body),
               goes_on = node.interpreter.detached(test)](Graph& graph, const std::vector<Value>& arguments) {
    std::vector<Value> all(places.size());
    for (size_t i = 0; i < places.size(); ++i) all[places[i]] = arguments[1 + i];
    all = step(graph, all);
    std::vector<Value> results = {as_condition(goes_on(graph, all))};
    for (size_t i = 0; i < carried; ++i) results.push_back(all[places[i]]);
    return results;
  };
  const std::vector<Value> results = ops::loop(node.graph, made);
  for (size_t i = 0; i < results.size(); ++i) values[places[i]] = results[i];
  return values;
}

// A named composite, such as attention, comes with a subgraph that spells it out.
Results composite(const NodeView& node) {
  return node.interpreter.call(node.operation.callees[0], node.all());
}

Results call_once(const NodeView& node) {
  node.interpreter.initialize_resources(node.operation.callees[0]);
  return std::vector<Value>();
}

Results variable_handle(const NodeView& node) {
  constexpr size_t longest = 4096;
  require(node.options.text(0).size() + node.options.text(1).size() <= longest, "its name is too long");
  return node.interpreter.resource_named(fmt::format("{}/{}", node.options.text(0), node.options.text(1)));
}

Results read_variable(const NodeView& node) { return node.interpreter.read_resource(node[0], node.result()); }

Results assign_variable(const NodeView& node) {
  node.interpreter.write_resource(node[0], node[1]);
  return std::vector<Value>();
}

constexpr Operator control_table[] = {
    {"ASSIGN_VARIABLE", assign_variable},
    {"CALL_ONCE", call_once},
    {"IF", branch, Kind::complex},
    {"READ_VARIABLE", read_variable},
    {"STABLEHLO_COMPOSITE", composite, Kind::complex},
    {"VAR_HANDLE", variable_handle},
    {"WHILE", loop, Kind::complex},
};

}  // namespace

std::span<const Operator> control_operators() { return control_table; }

}  // namespace sprat::tflite

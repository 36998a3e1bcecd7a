#include "import/onnx/interpreter.h"

#include <algorithm>

#include "import/onnx/operators.h"
#include "import/onnx/schema.h"

namespace sprat::onnx {
namespace {

// What a TensorInfo cannot say: that dimensions beside an open one are fixed, and a dtype without a rank.
void check_input(const ValueInfo& info, Value input) {
  if (element_type_of(input.dtype()) != info.element_type) {
    fail(Code::invalid_input, "input '{}' must be {}, but is {}", printable(info.name),
         name_of_element_type(info.element_type), input.dtype());
  }
  const Dims& given = input.dims();
  for (int axis = 0; info.shape && axis < given.rank(); ++axis) {
    if ((*info.shape)[axis] < 0 || (*info.shape)[axis] == given[axis]) continue;
    fail(Code::invalid_input, "input '{}' must have shape {}, but has shape {}", printable(info.name),
         *info.shape, given);
  }
}

std::map<Name, const Attribute*> attributes_of(const Operation& operation, const Scope& scope) {
  std::map<Name, const Attribute*> attributes;
  for (const Attribute& attribute : operation.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (scope.caller_attributes != nullptr && scope.caller_attributes->contains(attribute.reference)) {
      attributes[attribute.name] = scope.caller_attributes->at(attribute.reference);
    }
  }
  return attributes;
}

bool has_four_bits(const Item& item) {
  return item.is_tensor() && (item.tensor().dtype() == DType::uint4 || is_int4(item.tensor()));
}

std::string lower_case(Name name) {
  std::string text = printable(name);
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  return text;
}

}  // namespace

void Interpreter::trace() {
  const Body& body = file_.graph;
  for (size_t i = 0; i < body.inputs.size(); ++i) check_input(body.inputs[i], graph_.inputs[i]);
  const Item::List results =
      run_body({body, nullptr, file_.opset, nullptr}, {graph_.inputs.begin(), graph_.inputs.end()});
  for (size_t i = 0; i < results.size(); ++i) {
    const Value output = results[i].tensor();
    const ValueInfo& declared = body.outputs[i];
    require(element_type_of(output.dtype()) == declared.element_type,
            "output '{}' is declared as {}, but is computed as {}", printable(declared.name),
            name_of_element_type(declared.element_type), output.dtype());
    graph_.outputs.push_back(output);
  }
}

Item::List Interpreter::run_subgraph(const Body& body, Scope& outer, const Item::List& arguments) {
  require(arguments.size() == body.inputs.size(), "a subgraph takes {} inputs, but is given {}",
          body.inputs.size(), arguments.size());
  return run_body({body, &outer, outer.opset, outer.caller_attributes}, arguments);
}

std::optional<std::vector<Value>> Interpreter::tensors_named(std::span<const Name> names, Scope& scope) {
  budget_.spend(names.size());
  std::vector<Value> tensors;
  for (const Name name : names) {
    const Item& item = find(name, scope);
    if (!item.is_tensor()) return std::nullopt;
    tensors.push_back(item.tensor());
  }
  return tensors;
}

DetachedBody Interpreter::detached(const Body& body, std::vector<Name> captured, const Scope& outer) const {
  std::map<Name, const Attribute*> attributes;
  if (outer.caller_attributes != nullptr) attributes = *outer.caller_attributes;
  return [&file = file_, &body, captured = std::move(captured), attributes, opset = outer.opset,
          depth = depth_](Graph& graph, const Item::List& arguments) {
    const Body no_body;
    Scope around = {no_body, nullptr, opset, &attributes};
    const auto own = arguments.end() - std::ssize(captured);
    for (size_t i = 0; i < captured.size(); ++i) around.values[captured[i]] = own[static_cast<ptrdiff_t>(i)];
    Interpreter interpreter(file, graph);
    interpreter.depth_ = depth;
    return interpreter.run_subgraph(body, around, {arguments.begin(), own});
  };
}

Item::List Interpreter::run_body(Scope scope, const Item::List& arguments) {
  const Body& body = scope.body;
  if (++depth_ > graph_.limits().max_nesting) {
    fail(Code::limit_exceeded, "subgraphs and functions are nested more than {} deep, the limit",
         graph_.limits().max_nesting);
  }
  budget_.spend(8 + body.inputs.size() + body.outputs.size());
  for (size_t i = 0; i < body.inputs.size(); ++i)
    scope.values[body.inputs[i].name] = i < arguments.size() ? arguments[i] : Item();
  for (const Operation& operation : body.operations) run_operation(operation, scope);
  Item::List results;
  for (const ValueInfo& output : body.outputs) results.push_back(find(output.name, scope));
  --depth_;
  return results;
}

const Item& Interpreter::find(Name name, Scope& scope) {
  for (Scope* place = &scope; place != nullptr; place = place->outer) {
    if (const auto found = place->values.find(name); found != place->values.end()) {
      if (found->second.is_list()) budget_.spend(found->second.list().size() / 8);
      return found->second;
    }
    if (const auto found = place->body.initializers.find(name); found != place->body.initializers.end()) {
      return place->values[name] =
                 at_place(printable(name), [&] { return constant_from(graph_, found->second); });
    }
  }
  fail(Code::invalid_model, "nothing defines '{}'", printable(name));
}

Item::List Interpreter::results_of(const Operation& operation, const NodeView& node) {
  if (const Function* function = file_.function_for(operation)) {
    std::map<Name, const Attribute*> attributes = node.attributes;
    budget_.spend(function->defaults.size());
    for (const Attribute& fallback : function->defaults) attributes.emplace(fallback.name, &fallback);
    return run_body({function->body, nullptr, function->opset.value_or(file_.opset), &attributes},
                    node.inputs);
  }
  const Operator* known = find_operator(operation.domain, operation.type);
  if (known == nullptr) fail(Code::unsupported, "this operator is not supported");
  constexpr Name readers[] = {"Cast",     "DequantizeLinear", "GatherBlockQuantized",
                              "Identity", "QuantizeLinear",   "Transpose"};
  if (std::ranges::any_of(node.inputs, has_four_bits) && std::ranges::count(readers, operation.type) == 0) {
    fail(Code::unsupported, "4-bit tensors are not supported here. They can only be dequantized or cast");
  }
  return known->lower(node).items;
}

void Interpreter::run_operation(const Operation& operation, Scope& scope) {
  budget_.spend(8 + operation.inputs.size() + operation.outputs.size() + operation.attributes.size());
  const bool named = !operation.name.empty();
  graph_.begin_layer(named ? printable(operation.name) : lower_case(operation.type), !named);
  try {
    const Name first_output = operation.outputs.empty() ? Name() : operation.outputs[0];
    NodeView node = {
        graph_,      *this, scope, scope.opset, {}, operation.outputs.size(), attributes_of(operation, scope),
        first_output};
    for (const Name input : operation.inputs)
      node.inputs.push_back(input.empty() ? Item() : find(input, scope));
    while (node.output_count > 0 && operation.outputs[node.output_count - 1].empty()) --node.output_count;
    Item::List results = results_of(operation, node);
    if (results.size() < node.output_count)
      fail(Code::unsupported, "output {} is not supported", results.size());
    for (size_t i = 0; i < node.output_count; ++i) {
      const bool folds = results[i].is_tensor() && !ops::is_flag_of_found_sizes(results[i].tensor());
      scope.values[operation.outputs[i]] =
          folds ? Item(ops::fold_sizes(results[i].tensor())) : std::move(results[i]);
    }
  } catch (Failure& failure) {
    // Deep inside, the places would drown the cause.
    if (depth_ <= 4) {
      const Name name = named || operation.outputs.empty() ? operation.name : operation.outputs[0];
      failure.add_place(fmt::format("{} '{}'", printable(operation.type), printable(name)));
    }
    --depth_;
    throw;
  }
}

}  // namespace sprat::onnx

#include "import/tflite/interpreter.h"

#include <algorithm>

#include "import/tflite/operators.h"

namespace sprat::tflite {
namespace {

// An operator that only moves elements does so for the real and the imaginary parts in turn.
std::vector<Value> move_complex(const Operator& known, const NodeView& node) {
  std::vector<Value> parts[2];
  for (const int part : {0, 1}) {
    NodeView own = node;
    for (size_t i = 0; i < own.inputs.size(); ++i) {
      if (!own.has(i) || own.spec(i).element != Element::complex64) continue;
      own.inputs[i] = complex_part(own.inputs[i], part);
    }
    parts[part] = known.lower(own).values;
  }
  for (size_t i = 0; i < parts[0].size(); ++i)
    parts[0][i] = stacked({parts[0][i], parts[1][i]}, parts[0][i].rank());
  return parts[0];
}

std::vector<Value> lowered(const NodeView& node) {
  const Operator* known = find_operator(node.operation);
  if (known == nullptr) fail(Code::unsupported, "this operator is not supported");
  bool is_complex = false;
  for (size_t i = 0; i < node.inputs.size(); ++i)
    is_complex |= node.has(i) && node.spec(i).element == Element::complex64;
  const bool gives_complex = node.result().element == Element::complex64;
  if (is_complex && gives_complex && known->kind == Kind::moves) return move_complex(*known, node);
  if ((is_complex || gives_complex) && known->kind != Kind::complex)
    fail(Code::unsupported, "complex numbers are not supported here");
  if (const Value exact = node.follows_micro() ? as_in_micro(node) : Value()) return {exact};
  return known->lower(node).values;
}

// A lowering may give real numbers for a tensor of codes.
Value as_declared(Value value, const TensorSpec& tensor, bool follows_micro) {
  const Quant quant = carried_quant(tensor);
  if (quant && value.dtype() == DType::float32) {
    if (follows_micro) {
      fail(Code::unsupported,
           "sprat does not have TFLite Micro's exact bits for this operator on {} codes. Leave the rounding "
           "at "
           "its default, which is within one step",
           tensor.dtype());
    }
    return ops::quantize(value, tensor.dtype(), quant);
  }
  require(value.dtype() == tensor.dtype(), "its result is declared as {}, but is computed as {}",
          tensor.dtype(), value.dtype());
  return ops::fold_sizes(ops::retag(value, quant));
}

Value present_value(const State& state) { return state.after ? state.after : state.before; }

// The converter joins the paths of all that it fused with semicolons, and may add a number to tell two apart.
// litert-torch puts each class's package before it.
std::string layer_name(std::string_view tensor) {
  std::string name;
  size_t part = 0;
  for (const char letter : tensor.substr(0, std::min<size_t>(tensor.find(';', 1), 1024))) {
    if (name.ends_with('.') && letter >= 'A' && letter <= 'Z') name.resize(part);
    name += letter;
    if (letter == '/') part = name.size();
  }
  const size_t last = tensor.find_last_not_of("0123456789");
  if (last > 0 && last < tensor.size() && !tensor.ends_with(';') && tensor[last] == ';')
    name += tensor.substr(last);
  return printable(name);
}

}  // namespace

void Interpreter::trace(int32_t subgraph) {
  const Subgraph& own = file_->subgraphs[subgraph];
  // A TensorInfo cannot say that the dimensions beside an open one are fixed.
  for (size_t i = 0; i < own.inputs.size(); ++i) {
    const TensorSpec& declared = own.tensors[own.inputs[i]];
    const Dims& given = graph_.inputs[i].dims();
    for (int axis = 0; axis < given.rank(); ++axis) {
      if (declared.signature[axis] < 0 || declared.signature[axis] == given[axis]) continue;
      fail(Code::invalid_input, "input '{}' must have shape {}, but has shape {}", printable(declared.name),
           declared.signature, given);
    }
  }
  for (const Value result : call(subgraph, graph_.inputs)) graph_.outputs.push_back(ops::retag(result, {}));
}

std::vector<Value> Interpreter::call(int32_t subgraph, const std::vector<Value>& arguments) {
  if (++depth_ > graph_.limits().max_nesting)
    fail(Code::limit_exceeded, "subgraphs are nested more than {} deep, the limit",
         graph_.limits().max_nesting);
  Frame frame = {subgraph, file_->subgraphs[subgraph]};
  const Subgraph& own = frame.subgraph;
  require(arguments.size() == own.inputs.size(), "subgraph {} takes {} inputs, but is given {}", subgraph,
          own.inputs.size(), arguments.size());
  budget_.spend(8 + own.inputs.size() + own.outputs.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    frame.values[own.inputs[i]] = as_declared(arguments[i], own.tensors[own.inputs[i]], false);
  for (const Operation& operation : own.operations) run(operation, frame);
  std::vector<Value> results;
  for (const int32_t tensor : own.outputs)
    results.push_back(unpacked(value_of(frame, tensor), own.tensors[tensor]));
  --depth_;
  return results;
}

ops::Body Interpreter::detached(int32_t subgraph) const {
  return [file = file_, subgraph, depth = depth_](Graph& graph, const std::vector<Value>& arguments) {
    return Interpreter(file, graph, depth).call(subgraph, arguments);
  };
}

bool Interpreter::touches_state(int32_t subgraph) {
  return std::ranges::any_of(file_->reachable_from(subgraph, budget_), [&](int32_t index) {
    const Subgraph& own = file_->subgraphs[index];
    return own.has_state || std::ranges::any_of(own.operations, &Operation::is_custom);
  });
}

void Interpreter::run(const Operation& operation, Frame& frame) {
  budget_.spend(8 + operation.inputs.size() + operation.outputs.size());
  const std::string name =
      operation.outputs.empty() ? "" : layer_name(frame.subgraph.tensors[operation.outputs[0]].name);
  std::string stem = printable(operation.name);
  for (char& letter : stem) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  graph_.begin_layer(name.empty() ? stem : name, name.empty());
  const int depth = depth_;
  try {
    NodeView node = {graph_, *this, frame, operation};
    for (const int32_t tensor : operation.inputs)
      node.inputs.push_back(tensor < 0 ? Value() : value_of(frame, tensor));
    const std::vector<Value> results = lowered(node);
    require(results.size() == operation.outputs.size(), "it gives {} results, not {}", results.size(),
            operation.outputs.size());
    for (size_t i = 0; i < results.size(); ++i)
      frame.values[operation.outputs[i]] = as_declared(results[i], node.result(i), file_->follows_micro);
  } catch (Failure& failure) {
    // Deep inside, the places would drown the cause.
    if (depth <= 4)
      failure.add_place(name.empty() ? printable(operation.name)
                                     : fmt::format("{} '{}'", printable(operation.name), name));
    throw;
  }
}

Value Interpreter::value_of(Frame& frame, int32_t tensor) {
  if (const auto found = frame.values.find(tensor); found != frame.values.end()) return found->second;
  const TensorSpec& spec = frame.subgraph.tensors[tensor];
  if (!spec.is_variable) {
    return frame.values[tensor] = at_place(fmt::format("tensor '{}'", printable(spec.name)),
                                           [&] { return stored_value(graph_, spec); });
  }
  const auto [entry, is_new] = variable_states_.try_emplace({frame.index, tensor}, graph_.states.size());
  if (is_new) {
    // It starts at real zeros, but only int8 codes get their zero point.
    const TensorType type = {spec.dtype(), spec.shape};
    const bool is_offset = type.dtype == DType::int8 && spec.quant.zero_point != 0;
    graph_.state(fmt::format("tensor {} of subgraph {}", tensor, frame.index), type,
                 is_offset ? evaluate(ops::full(graph_, type, spec.quant.zero_point)) : Bytes());
  }
  return ops::retag(present_value(graph_.states[entry->second]), carried_quant(spec));
}

void Interpreter::write(Frame& frame, int32_t tensor, Value value) {
  const TensorSpec& spec = frame.subgraph.tensors[tensor];
  const auto found = variable_states_.find({frame.index, tensor});
  require(found != variable_states_.end(), "its state '{}' is no variable", printable(spec.name));
  State& state = graph_.states[found->second];
  require(value.type().bytes() == state.before.type().bytes(),
          "its state '{}' has shape {}, which does not fit {}", printable(spec.name), spec.shape,
          value.dims());
  state.after = ops::retag(value.dtype() == spec.dtype() ? ops::reshape(value, spec.shape) : value, {});
}

Value Interpreter::resource_named(std::string name) {
  const auto [entry, is_new] = resource_numbers_.try_emplace(name, static_cast<int32_t>(resources_.size()));
  if (is_new) resources_.push_back({std::move(name)});
  return graph_.scalar(entry->second);
}

Interpreter::Resource& Interpreter::resource_at(Value number) {
  const std::vector<Dim> index = number.is_constant() ? ops::read_sizes(number) : std::vector<Dim>();
  require(index.size() == 1 && index[0] >= 0 && index[0] < std::ssize(resources_),
          "its operand is no variable");
  return resources_[index[0].pinned()];
}

State& Interpreter::state_of(Resource& resource, const TensorType& type) {
  if (!resource.state) {
    resource.state = graph_.states.size();
    const Value initial = resource.initial;
    graph_.state("variable " + resource.name, initial ? initial.type() : type,
                 initial ? evaluate(initial) : Bytes());
  }
  return graph_.states[*resource.state];
}

Value Interpreter::read_resource(Value resource, const TensorSpec& declared) {
  Resource& own = resource_at(resource);
  if (initializing_ && own.initial) return own.initial;
  return present_value(state_of(own, {declared.dtype(), declared.shape}));
}

void Interpreter::write_resource(Value resource, Value value) {
  Resource& own = resource_at(resource);
  value = ops::retag(value, {});
  if (initializing_) {
    if (!value.is_constant()) fail(Code::unsupported, "a variable's initial value must be constant");
    own.initial = value;
    return;
  }
  State& state = state_of(own, value.type());
  if (value.type() != state.before.type()) {
    fail(Code::unsupported, "variable '{}' changes from {} of shape {} to {} of shape {}",
         printable(own.name), state.before.dtype(), state.before.dims(), value.dtype(), value.dims());
  }
  state.after = value;
}

void Interpreter::initialize_resources(int32_t subgraph) {
  const bool before = std::exchange(initializing_, true);
  call(subgraph, {});
  initializing_ = before;
}

}  // namespace sprat::tflite

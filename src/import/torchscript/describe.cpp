// Finds each method's inputs, outputs and operators. The code gives no dtype or shape of a tensor, so those
// come from the example that a trace may have saved, or from the first layer, or stay undeclared.
#include <algorithm>

#include "import/torchscript/interpreter.h"
#include "import/torchscript/operators.h"
#include "import/torchscript/pickle.h"
#include "import/torchscript/torchscript.h"

namespace sprat::torchscript {
namespace {

using Kind = Collection::Kind;

constexpr size_t most_methods = 16;
constexpr int deepest_result = 8;

TensorInfo undeclared(std::string name) { return {.name = std::move(name), .dynamic = true}; }

std::optional<DType> number_dtype(const Expression& type) {
  if (type.is_name("int")) return DType::int64;
  if (type.is_name("float")) return DType::float64;
  return type.is_name("bool") ? std::optional(DType::boolean) : std::nullopt;
}

// Gives the value of the next input, which is a number if it has a dtype.
using InputSource = std::function<Datum(const std::string& name, std::optional<DType> number)>;

// A tuple or a list is one input for each of its items. `example` is None where the file has none.
Datum argument_for(Heap& heap, const std::string& name, const Expression& type, const Datum& example,
                   const InputSource& next) {
  if (type.is_name("Tensor") || number_dtype(type)) return next(name, number_dtype(type));
  if (type.is_generic("Optional")) return argument_for(heap, name, type.parts.back(), example, next);
  const Collection* shown = example.collection();
  const bool is_tuple = type.is_generic("Tuple");
  if (!is_tuple && (shown == nullptr || type.kind != Expression::Kind::subscript)) {
    fail(Code::unsupported,
         "the parameter '{}' is not a tensor, a number or a tuple of them. Wrap the model in a module that "
         "takes "
         "tensors, and trace that",
         printable(name));
  }
  Collection* whole = heap.collection(is_tuple ? Kind::tuple : shown->kind);
  if (!is_tuple) whole->keys = shown->keys;
  for (size_t i = 0; i < (is_tuple ? type.parts.size() - 1 : shown->items.size()); ++i) {
    const std::string own = i < whole->keys.size() ? whole->keys[i].as_text() : fmt::format("{}.{}", name, i);
    const Datum part = shown != nullptr && i < shown->items.size() ? shown->items[i] : Datum();
    whole->items.push_back(
        argument_for(heap, own, is_tuple ? type.parts[i + 1] : type.parts.back(), part, next));
  }
  return whole;
}

// The arguments that `torch.jit.trace` was given for a method, with their types but not their contents.
std::vector<Datum> examples_for(const Archive& archive, const std::string& method, Heap& heap) {
  if (archive.find("traced_inputs.pkl") == nullptr) return {};
  const Collection& by_method = unpickle(archive, "traced_inputs", heap, true).as_collection();
  const size_t position = heap.position_of(&method, by_method.keys);
  return position < by_method.keys.size() ? by_method.items[position].as_collection().items
                                          : std::vector<Datum>();
}

// Parameters that have a default keep it, and are no inputs.
Datum run_method(Interpreter& interpreter, const std::string& method, const std::vector<Datum>& examples,
                 const InputSource& next) {
  const std::vector<Parameter>& parameters = interpreter.top_class().methods.at(method).parameters;
  std::vector<Datum> args;
  for (size_t i = 1; i < parameters.size() && !parameters[i].fallback; ++i) {
    const Datum example = i <= examples.size() ? examples[i - 1] : Datum();
    args.push_back(argument_for(interpreter.heap, parameters[i].name, parameters[i].type, example, next));
  }
  return interpreter.run(method, std::move(args));
}

struct Leaf {
  std::string name;  // Its key in a dict or a named tuple, or empty.
  Datum value;
};

// The tensors and numbers in a value, in order. `type` says how many an Unknown stands for; it may be null.
void add_leaves(Heap& heap, const Leaf& whole, const Expression* type, std::vector<Leaf>& leaves,
                int depth = 0) {
  heap.spend(1);
  require(depth < deepest_result, "the result nests deeper than {} levels", deepest_result);
  const bool is_tuple = type != nullptr && type->is_generic("Tuple");
  const Collection* items = whole.value.collection();
  if (whole.value.is_none()) return;
  if (whole.value.unknown() != nullptr && is_tuple) {
    for (const Expression& part : std::span(type->parts).subspan(1))
      add_leaves(heap, {{}, Unknown()}, &part, leaves, depth + 1);
  } else if (items != nullptr && !items->uncertain) {
    for (size_t i = 0; i < items->items.size(); ++i) {
      const std::string* key = i < items->keys.size() ? items->keys[i].text() : nullptr;
      const Expression* part = is_tuple && i + 1 < type->parts.size() ? &type->parts[i + 1] : nullptr;
      add_leaves(heap, {key != nullptr ? *key : "", items->items[i]}, part, leaves, depth + 1);
    }
  } else if (items != nullptr ||
             (type != nullptr && (type->is_generic("List") || type->is_generic("Dict")))) {
    fail(Code::unsupported,
         "the number of its outputs depends on its inputs. Return a tuple, or trace the model");
  } else if (type == nullptr || !type->is_name("NoneType")) {
    leaves.push_back(whole);
  }
}

struct Description {
  MethodInfo info;
  std::set<std::string> perhaps_unsupported;
};

void add_input_types(Interpreter& interpreter, const std::vector<Datum>& examples, Description& description) {
  std::vector<Leaf> shown;
  add_leaves(interpreter.heap, {{}, interpreter.heap.collection(Kind::tuple, examples)}, nullptr, shown);
  std::vector<TensorInfo>& inputs = description.info.inputs;
  const bool all_shown = shown.size() == inputs.size() && std::ranges::all_of(shown, [](const Leaf& leaf) {
                           return leaf.value.tensor() != nullptr;
                         });
  const Findings& findings = interpreter.findings;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    TensorInfo& input = inputs[i];
    if (all_shown) {
      if (shown[i].value.tensor()->codes) {
        fail(Code::unsupported,
             "it takes a quantized tensor. Put a QuantStub before the model, and trace it again");
      }
      const TensorType& type = shown[i].value.tensor()->read().type();
      input = {input.name, type.dtype, filled_shape(type.shape.rank(), -1), type.shape.rank() > 0};
      description.info.default_shapes.push_back(type.shape);
    } else if (findings.images.contains(i)) {
      input = {input.name, findings.images.at(i).dtype, findings.images.at(i).shape, true};
    } else if (input.dynamic && findings.indices.contains(i)) {
      input.dtype = DType::int64;
    }
  }
}

void explore(const Archive& archive, Interpreter& interpreter, Description& description) {
  MethodInfo& info = description.info;
  const std::vector<Datum> examples = examples_for(archive, info.name, interpreter.heap);
  interpreter.findings = {};
  const Datum result =
      run_method(interpreter, info.name, examples, [&](const std::string& name, std::optional<DType> number) {
        info.inputs.push_back(number ? TensorInfo{name, *number} : undeclared(name));
        return Datum(Unknown{static_cast<int>(info.inputs.size() - 1), true});
      });
  add_input_types(interpreter, examples, description);

  const Findings& findings = interpreter.findings;
  info.operators = most_frequent_first(findings.operators);
  description.perhaps_unsupported = findings.perhaps_unsupported;
  if (!findings.unsupported.empty()) {
    fail(Code::unsupported,
         "it needs operators that sprat does not support: {}. Export the model to .pte or ONNX instead",
         listed(findings.unsupported));
  }
  std::vector<Leaf> outputs;
  add_leaves(interpreter.heap, {{}, result}, &interpreter.top_class().methods.at(info.name).result_type,
             outputs);
  for (const Leaf& output : outputs)
    info.outputs.push_back(
        undeclared(output.name.empty() ? fmt::format("output{}", info.outputs.size()) : output.name));
}

Description describe(const Archive& archive, Interpreter& interpreter, const std::string& method) {
  Description description = {.info = {.name = method}};
  try {
    explore(archive, interpreter, description);
    for (const char* hooks : {"__forward_hooks__", "__forward_pre_hooks__"}) {
      if (interpreter.top_class().constants.contains(hooks))
        fail(Code::unsupported,
             "the top module has forward hooks. Trace the model, which makes them part of it");
    }
  } catch (Failure& failure) {
    if (failure.error().code == Code::limit_exceeded && method == "forward") throw;
    failure.add_place(fmt::format("method '{}'", printable(method)));
    description.info.blocker = failure.error();
  }
  return description;
}

// `forward`, and the methods that were exported or traced beside it.
std::vector<std::string> public_methods(const Class& type) {
  std::vector<std::string> names;
  if (type.methods.contains("forward")) names.emplace_back("forward");
  for (const auto& [name, function] : type.methods) {
    if (!name.starts_with('_') && name != "forward" && names.size() < most_methods) names.push_back(name);
  }
  return names;
}

void trace(const Archive& archive, const MethodInfo& method, Graph& graph) {
  Interpreter interpreter(archive, graph);
  Heap& heap = interpreter.heap;
  size_t given = 0;
  const Datum result =
      run_method(interpreter, method.name, examples_for(archive, method.name, heap),
                 [&](const std::string&, std::optional<DType> number) {
                   const Value input = graph.inputs.at(given++);
                   return number ? Datum(Item(aten::Symbol{input})) : Datum(heap.tensor(input));
                 });
  std::vector<Leaf> outputs;
  add_leaves(heap, {{}, result}, nullptr, outputs);
  if (outputs.size() != method.outputs.size()) {
    fail(Code::unsupported, "these inputs give {} outputs, and the code shows {}. Trace the model instead",
         outputs.size(), method.outputs.size());
  }
  for (const Leaf& output : outputs) {
    const Item item = heap.item_of(output.value);
    graph.outputs.push_back(item.as_tensor(graph, item.dtype()));
  }
}

// The file does not say which inputs suit it, so what fails on them is their fault unless known otherwise.
void trace_or_explain(const Archive& archive, const Description& description, Graph& graph) {
  try {
    trace(archive, description.info, graph);
  } catch (const Failure& failure) {
    const auto& [code, message] = failure.error();
    if (code == Code::unsupported && description.perhaps_unsupported.size() > 1 &&
        message.ends_with("is not supported"))
      fail(code, "{}. Its branches may also need: {}", message, listed(description.perhaps_unsupported));
    if (code != Code::invalid_model || graph.inputs.empty()) throw;
    std::string types;
    for (const Value input : graph.inputs)
      types += fmt::format("{}{} {}", types.empty() ? "" : ", ", input.dtype(), input.shape());
    fail(Code::invalid_input, "the model does not accept the inputs {}: {}", types, message);
  }
}

}  // namespace

ImportedModel import_archive(const ImportRequest& request) {
  const auto archive = std::make_shared<const Archive>(request);
  Graph scratch(request.limits);
  Interpreter interpreter(*archive, scratch);
  interpreter.exploring = true;
  ImportedModel model = {.info = {.format = "torchscript"}};
  for (const std::string& name : public_methods(interpreter.top_class())) {
    const Description description = describe(*archive, interpreter, name);
    model.info.methods.push_back(description.info);
    if (interpreter.findings.drops_out && model.info.warnings.empty()) {
      model.info.warnings.emplace_back(
          "it was saved with dropout on, so its results are random. Call model.eval() before saving");
    }
    model.tracers.emplace_back(
        [archive, description](Graph& graph) { trace_or_explain(*archive, description, graph); });
  }
  return model;
}

}  // namespace sprat::torchscript

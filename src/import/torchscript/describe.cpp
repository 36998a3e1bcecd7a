// Finds each method's inputs, outputs and operators. The code gives no dtype or shape of a tensor, so those
// come from the example that a trace may have saved, or from the first layer, or stay undeclared.
#include <algorithm>

#include "import/torchscript/complex.h"
#include "import/torchscript/interpreter.h"
#include "import/torchscript/operators.h"
#include "import/torchscript/pickle.h"
#include "import/torchscript/state.h"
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

struct InputSource {
  // Gives the value of the next input, which is a number if it has a dtype.
  std::function<Datum(const std::string& name, std::optional<DType> number)> next;
  size_t list_length = 1;  // Of each list that the file has no example of.
  bool has_open_list = false;
};

// A tuple or a list is one input for each of its items. `example` is None where the file has none.
Datum argument_for(Heap& heap, const std::string& name, const Expression& type, const Datum& example,
                   InputSource& source) {
  if (type.is_name("Tensor") || number_dtype(type)) return source.next(name, number_dtype(type));
  if (type.is_generic("Optional")) return argument_for(heap, name, type.parts.back(), example, source);
  const Collection* shown = example.collection();
  const bool is_tuple = type.is_generic("Tuple");
  const bool is_open_list = shown == nullptr && type.is_generic("List");
  if (!is_tuple && !is_open_list && (shown == nullptr || type.kind != Expression::Kind::subscript)) {
    fail(Code::unsupported,
         "the parameter '{}' is not a tensor, a number, or a tuple or a list of them. Wrap the model in a "
         "module "
         "that takes tensors, and trace that",
         printable(name));
  }
  source.has_open_list |= is_open_list;
  Collection* whole = heap.collection(is_tuple ? Kind::tuple : is_open_list ? Kind::list : shown->kind);
  if (!is_tuple && !is_open_list) whole->keys = shown->keys;
  const size_t count = is_tuple       ? type.parts.size() - 1
                       : is_open_list ? source.list_length
                                      : shown->items.size();
  for (size_t i = 0; i < count; ++i) {
    heap.spend(1);
    const std::string own = i < whole->keys.size() ? whole->keys[i].as_text() : fmt::format("{}.{}", name, i);
    const Datum part = shown != nullptr && i < shown->items.size() ? shown->items[i] : Datum();
    whole->items.push_back(
        argument_for(heap, own, is_tuple ? type.parts[i + 1] : type.parts.back(), part, source));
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
                 InputSource& source) {
  const std::vector<Parameter>& parameters = interpreter.top_class().methods.at(method).parameters;
  std::vector<Datum> args;
  for (size_t i = 1; i < parameters.size() && !parameters[i].fallback; ++i) {
    const Datum example = i <= examples.size() ? examples[i - 1] : Datum();
    args.push_back(argument_for(interpreter.heap, parameters[i].name, parameters[i].type, example, source));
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
  if (whole.value.is_none() || whole.value.is_unset()) return;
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
  size_t list_length = 1;
  bool has_open_list = false;
  std::set<Place> state = {};  // The whole model's, as are the settings.
  std::shared_ptr<KeptSettings> settings = std::make_shared<KeptSettings>();
};

// The results of a call on the graph's inputs.
std::vector<Leaf> trace_call(const Archive& archive, const Description& description,
                             Interpreter& interpreter) {
  Heap& heap = interpreter.heap;
  const std::string& method = description.info.name;
  ModuleState state(interpreter, description.state, *description.settings);
  size_t given = 0;
  InputSource source = {[&](const std::string&, std::optional<DType> number) {
                          const Value input = heap.graph.inputs.at(given++);
                          return number ? Datum(Item(aten::Symbol{input})) : Datum(heap.tensor(input));
                        },
                        description.list_length};
  const Datum result = run_method(interpreter, method, examples_for(archive, method, heap), source);
  std::vector<Leaf> outputs;
  add_leaves(heap, {{}, result}, nullptr, outputs);
  state.store();
  return outputs;
}

// A model that takes a list gives results for each item, as a detector does for each image. Exploring cannot
// count those where they come from loops on data, so this traces it for made-up images, or else signals.
std::vector<Leaf> rehearse_outputs(const Archive& archive, const Description& description,
                                   const Limits& limits) {
  std::string first_error;
  for (const Shape& shape : {Shape{3, 224, 224}, Shape{1, 3, 224, 224}, Shape{16000}, Shape{1, 16000}}) {
    Graph graph(limits, {.guesses = Guesses::everything, .subprograms = true});
    for (const TensorInfo& input : description.info.inputs)
      graph.input({input.dtype, input.dynamic ? shape : Shape()});
    try {
      Interpreter interpreter(archive, graph);
      std::vector<Leaf> outputs = trace_call(archive, description, interpreter);
      for (Leaf& output : outputs) output.value = {};
      return outputs;
    } catch (const Failure& failure) {
      if (failure.error().code == Code::unsupported || failure.error().code == Code::limit_exceeded) throw;
      if (first_error.empty()) first_error = failure.error().message;
    } catch (const NeedsValue&) {
      break;
    }
  }
  fail(Code::unsupported,
       "the number of its outputs depends on its inputs, and a made-up image does not show it. Return a "
       "tuple, or "
       "trace the model. ({})",
       first_error);
}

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
      if (shown[i].value.tensor()->imaginary) {
        fail(Code::unsupported,
             "it takes a complex tensor. Take pairs of reals, call torch.view_as_complex on them, and trace "
             "it again");
      }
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
  InputSource source = {[&](const std::string& name, std::optional<DType> number) {
                          info.inputs.push_back(number ? TensorInfo{name, *number} : undeclared(name));
                          description.has_open_list = source.has_open_list;
                          return Datum(Unknown{static_cast<int>(info.inputs.size() - 1), true});
                        },
                        description.list_length};
  const Datum result = run_method(interpreter, info.name, examples, source);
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
  try {
    add_leaves(interpreter.heap, {{}, result}, &interpreter.top_class().methods.at(info.name).result_type,
               outputs);
  } catch (const Failure&) {
    // A round that finds more state is done again.
    if (!description.has_open_list || interpreter.clues.state() != description.state) throw;
    outputs = rehearse_outputs(archive, description, interpreter.heap.graph.limits());
  }
  std::map<std::string, int> counts;
  for (const Leaf& output : outputs) {
    std::string name = output.name.empty() ? fmt::format("output{}", info.outputs.size()) : output.name;
    if (const int earlier = counts[name]++; earlier > 0) name += fmt::format(".{}", earlier);
    info.outputs.push_back(undeclared(std::move(name)));
  }
}

Description describe(const Archive& archive, Interpreter& interpreter, const std::string& method,
                     size_t list_length) {
  Description description = {
      .info = {.name = method}, .list_length = list_length, .state = interpreter.unknown_attributes};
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

// Unless a length is asked for, its lists are the shortest that its code takes.
Description describe_with_lists(const Archive& archive, Interpreter& interpreter, const std::string& method,
                                size_t list_length) {
  constexpr size_t longest_list = 16;
  const auto is_too_short = [](const Description& tried) {
    const std::optional<Error>& blocker = tried.info.blocker;
    return tried.has_open_list && blocker &&
           (blocker->code == Code::invalid_model || blocker->code == Code::invalid_input);
  };
  Description first = describe(archive, interpreter, method, std::max<size_t>(list_length, 1));
  for (size_t length = 2; list_length == 0 && is_too_short(first) && length <= longest_list; ++length) {
    if (Description longer = describe(archive, interpreter, method, length); !is_too_short(longer))
      return longer;
  }
  return first;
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

void trace(const Archive& archive, const Description& description, Graph& graph) {
  const MethodInfo& method = description.info;
  Interpreter interpreter(archive, graph);
  Heap& heap = interpreter.heap;
  const std::vector<Leaf> outputs = trace_call(archive, description, interpreter);
  if (outputs.size() != method.outputs.size()) {
    fail(Code::unsupported, "these inputs give {} outputs, and the code shows {}. Trace the model instead",
         outputs.size(), method.outputs.size());
  }
  for (const Leaf& output : outputs) {
    const bool is_complex = output.value.tensor() != nullptr && output.value.tensor()->imaginary;
    graph.outputs.push_back(is_complex ? parts_of(heap, output.value).pairs() : heap.value_of(output.value));
  }
}

// The file does not say which inputs suit it, so what fails on them is their fault unless known otherwise.
void trace_or_explain(const Archive& archive, const Description& description, Graph& graph) {
  try {
    trace(archive, description, graph);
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
  std::vector<Description> descriptions;
  bool drops_out = false;
  // Once an attribute is known to be state, branches on it have two sides, which may set more. What the last
  // round still finds is refused when it is set.
  constexpr int most_rounds = 6;
  for (int round = 0; round < most_rounds; ++round) {
    descriptions.clear();
    for (const std::string& name : public_methods(interpreter.top_class())) {
      descriptions.push_back(describe_with_lists(*archive, interpreter, name, request.list_length));
      drops_out |= interpreter.findings.drops_out;
    }
    std::set<Place> state = interpreter.clues.state();
    if (std::exchange(interpreter.unknown_attributes, state) == state) break;
  }
  if (drops_out) {
    model.info.warnings.emplace_back(
        "it was saved with dropout on, so its results are random. Call model.eval() before saving");
  }
  for (Description& description : descriptions) {
    description.settings = descriptions[0].settings;
    model.info.methods.push_back(description.info);
    model.tracers.emplace_back(
        [archive, description](Graph& graph) { trace_or_explain(*archive, description, graph); });
  }
  return model;
}

}  // namespace sprat::torchscript

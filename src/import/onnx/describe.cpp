// What an ONNX file says about itself, and whether it can run here.
#include <algorithm>
#include <cmath>
#include <set>

#include "import/names.h"
#include "import/onnx/interpreter.h"
#include "import/onnx/onnx.h"
#include "import/onnx/operators.h"
#include "import/onnx/schema.h"

namespace sprat::onnx {
namespace {

// Before it, broadcasting followed other rules.
constexpr int64_t oldest_opset = 7;

// Walks everything that the main graph can reach, counting operators and noting what is not supported.
class Survey {
 public:
  explicit Survey(const File& file) : file_(file) {
    for (pending_ = {&file.graph}; !pending_.empty();) {
      const Body& body = *pending_.back();
      pending_.pop_back();
      for (const auto& [name, tensor] : body.initializers) visit(tensor);
      for (const Operation& operation : body.operations) visit(operation);
    }
  }

  TensorInfo describe(const ValueInfo& value) {
    TensorInfo info = {.name = printable(value.name), .shape = value.shape.value_or(Shape())};
    for (const Name name : value.dim_names) info.dimension_names.push_back(printable(name));
    info.dynamic = !value.shape || std::ranges::count(info.shape, -1) > 0;
    const std::optional<DType> dtype = dtype_of_element_type(value.element_type);
    info.dtype = dtype.value_or(DType::float32);
    if (!dtype || dtype == DType::uint4)
      types_.insert(name_of_element_type(value.element_type) + " as an input or output");

    Shape smallest = info.shape;
    std::ranges::replace(smallest, -1, 1);
    checked_elements(smallest);
    return info;
  }

  std::vector<std::pair<std::string, int>> operators() const { return most_frequent_first(counts_); }

  std::optional<Error> blocker() const {
    std::string text;
    const auto add = [&](const std::string& sentence) {
      text += (text.empty() ? "" : ". Also, ") + sentence;
    };
    if (uses_own_domain_ && file_.opset < oldest_opset) {
      add(fmt::format("opset {} is not supported, only {} and later. Convert it with onnx.version_converter",
                      file_.opset, oldest_opset));
    }
    if (!unsupported_.empty()) {
      const bool one = unsupported_.size() == 1;
      add(fmt::format("it uses {} that sprat does not support: {}. Export it again with {} replaced",
                      one ? "an operator" : fmt::format("{} operators", unsupported_.size()),
                      listed(unsupported_), one ? "that one" : "those"));
    }
    if (!types_.empty()) add("it has values of a kind that sprat does not support: " + listed(types_));
    const Code code = text.empty() ? Code::not_found : Code::unsupported;
    if (!file_.missing_files.empty()) {
      add(fmt::format("it keeps its weights in {}, which must lie beside it (or give --data FILE)",
                      listed({file_.missing_files.begin(), file_.missing_files.end()})));
    }
    return text.empty() ? std::nullopt : std::optional<Error>({code, text});
  }

 private:
  void visit(const StoredTensor& tensor) {
    if (!dtype_of_element_type(tensor.element_type) && tensor.element_type != int4_element_type)
      types_.insert(name_of_element_type(tensor.element_type));
  }

  void visit(const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      if (attribute.graph) pending_.push_back(attribute.graph.get());
      if (attribute.tensor) visit(*attribute.tensor);
    }
  }

  void visit(const Operation& operation) {
    const std::string name =
        (operation.domain.empty() ? "" : printable(operation.domain) + ".") + printable(operation.type);
    ++counts_[name];
    visit(operation.attributes);
    if (const Function* function = file_.function_for(operation)) {
      if (!functions_.insert(function).second) return;
      pending_.push_back(&function->body);
      visit(function->defaults);
      return;
    }
    uses_own_domain_ |= operation.domain.empty() && functions_.empty();
    const Operator* known = find_operator(operation.domain, operation.type);
    if (known == nullptr) {
      unsupported_.insert(name);
      return;
    }
    if (operation.inputs.size() > known->most_inputs)
      unsupported_.insert(fmt::format("{} with {} inputs", name, operation.inputs.size()));
    for (const Attribute& attribute : operation.attributes) {
      if (!known->knows(attribute.name))
        unsupported_.insert(fmt::format("{} with attribute '{}'", name, printable(attribute.name)));
    }
  }

  const File& file_;
  std::vector<const Body*> pending_;
  std::set<const Function*> functions_;
  std::map<std::string, int64_t> counts_;
  std::set<std::string> unsupported_;
  std::set<std::string> types_;
  bool uses_own_domain_ = false;
};

// The scale and zero point of an input or output that holds codes, from the operators next to it.
class IoQuantization {
 public:
  explicit IoQuantization(const Body& body) {
    for (const auto& [name, tensor] : body.initializers) constants_[name] = &tensor;
    for (const Operation& operation : body.operations) {
      if (operation.type == "Constant" && operation.outputs.size() == 1 && operation.attributes.size() == 1)
        constants_[operation.outputs[0]] = operation.attributes[0].tensor.get();
    }
    for (const Operation& operation : body.operations) note(operation);
    for (const Operation& operation : body.operations) pass_on(operation, false);
    for (auto at = body.operations.rbegin(); at != body.operations.rend(); ++at) pass_on(*at, true);
  }

  void describe(Name name, TensorInfo& info) const {
    const auto found = known_.find(name);
    if (found == known_.end() || info.dtype < DType::int8 || info.dtype > DType::int32) return;
    const auto& [scale, zero_point, source] = found->second;
    const CodeRange range = code_range(info.dtype);
    if (zero_point < range.min || zero_point > range.max) return;
    info.quantization = Quantization{scale, zero_point, range.min, range.max};
    info.quantization_note = fmt::format("from the {} next to it", printable(source));
  }

 private:
  struct Found {
    float scale;
    int32_t zero_point;
    Name source;
  };

  const StoredTensor* single(Name name) const {
    const auto found = constants_.find(name);
    const StoredTensor* tensor = found == constants_.end() ? nullptr : found->second;
    return tensor != nullptr && tensor->shape.elements() == 1 && tensor->bytes.size() > 0 ? tensor : nullptr;
  }

  // The scale is input `first`, and the zero point the next.
  void note(Name codes, const Operation& operation, size_t first) {
    const auto input = [&](size_t i) { return i < operation.inputs.size() ? operation.inputs[i] : Name(); };
    const StoredTensor* scale = single(input(first));
    const StoredTensor* zero = single(input(first + 1));
    if (scale == nullptr || (zero == nullptr && !input(first + 1).empty())) return;
    if (!dtype_of_element_type(scale->element_type)) return;
    if (zero != nullptr && !dtype_of_element_type(zero->element_type)) return;
    Graph graph;
    const auto step = evaluate(ops::cast(constant_from(graph, *scale), DType::float32)).as<float>()[0];
    const int32_t zero_point =
        zero == nullptr ? 0 : evaluate(ops::cast(constant_from(graph, *zero), DType::int32)).as<int32_t>()[0];
    if (std::isnormal(step) && step > 0) known_.emplace(codes, Found{step, zero_point, operation.type});
  }

  void note(const Operation& operation) {
    if (operation.inputs.size() < 2 || operation.outputs.empty()) return;
    const Name type = operation.type;
    const bool two_operands =
        type == "QLinearConv" || type == "QLinearMatMul" || type == "QLinearAdd" || type == "QLinearMul";
    const bool one_operand = type == "QLinearSigmoid" || type == "QLinearLeakyRelu" ||
                             type == "QLinearSoftmax" || type.ends_with("AveragePool");
    if (type == "DequantizeLinear" || type == "QGemm" || one_operand || two_operands)
      note(operation.inputs[0], operation, 1);
    if (two_operands && operation.inputs.size() > 3) note(operation.inputs[3], operation, 4);
    if (type == "QuantizeLinear") note(operation.outputs[0], operation, 1);
    if (type == "QLinearConcat") note(operation.outputs[0], operation, 0);
    if (one_operand) note(operation.outputs[0], operation, 3);
    if (two_operands) note(operation.outputs[0], operation, 6);
    if (type == "QGemm") note(operation.outputs[0], operation, 7);
  }

  void pass_on(const Operation& operation, bool backwards) {
    constexpr Name movers[] = {"Flatten", "Identity",  "MaxPool",  "Reshape",
                               "Squeeze", "Transpose", "Unsqueeze"};
    if (operation.inputs.empty() || operation.outputs.empty() ||
        std::ranges::count(movers, operation.type) == 0)
      return;
    const auto found = known_.find(backwards ? operation.outputs[0] : operation.inputs[0]);
    if (found != known_.end())
      known_.emplace(backwards ? operation.inputs[0] : operation.outputs[0], found->second);
  }

  std::map<Name, const StoredTensor*> constants_;
  std::map<Name, Found> known_;
};

}  // namespace

ImportedModel import_file(const ImportRequest& request) {
  const auto file = std::make_shared<const File>(read_file(request));
  Survey survey(*file);
  MethodInfo method = {.name = "forward", .operators = survey.operators()};
  std::optional<IoQuantization> quantization;
  const auto describe = [&](const ValueInfo& value) {
    TensorInfo info = survey.describe(value);
    if (is_float(info.dtype) || bit_width(info.dtype) > 32) return info;
    if (!quantization) quantization.emplace(file->graph);
    quantization->describe(value.name, info);
    return info;
  };
  for (const ValueInfo& input : file->graph.inputs) method.inputs.push_back(describe(input));
  for (const ValueInfo& output : file->graph.outputs) method.outputs.push_back(describe(output));
  method.blocker = survey.blocker();
  // Field by field: GCC 12 destroys a nested aggregate's list twice if a later field throws.
  ImportedModel model;
  model.info.format = "onnx";
  model.info.methods.push_back(std::move(method));
  model.info.producer = printable(file->producer);
  model.tracers.emplace_back([file](Graph& graph) { Interpreter(*file, graph).trace(); });
  return model;
}

}  // namespace sprat::onnx

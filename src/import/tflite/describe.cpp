// What a .tflite file says about itself, and whether it can run here. Each signature is a method.
#include <algorithm>

#include "import/ethos_u.h"
#include "import/names.h"
#include "import/tflite/operators.h"
#include "import/tflite/tflite.h"

namespace sprat::tflite {
namespace {

// Vela's operator takes the commands, the weights, two blocks of scratch memory, and then the real inputs.
DelegateInfo describe_npu_part(const Subgraph& subgraph, const Operation& operation) {
  DelegateInfo info = {"ethos-u", 0, {{"runs on", "an Arm Ethos-U NPU"}}};
  const auto tensor = [&](size_t i) -> const TensorSpec& {
    require(i < operation.inputs.size() && operation.inputs[i] >= 0, "operand {} is missing", i);
    return subgraph.tensors[operation.inputs[i]];
  };
  const Result<void> read = guarded("", [&] {
    info.bytes = tensor(0).data.size() + tensor(1).data.size();
    describe_ethos_u_commands(tensor(0).data, info.details);
    info.details.emplace_back("weights", fmt::format("{} bytes", tensor(1).data.size()));
    info.details.emplace_back("scratch memory", fmt::format("{} bytes", tensor(2).shape.elements()));
    info.details.emplace_back("fast scratch memory", fmt::format("{} bytes", tensor(3).shape.elements()));
  });
  if (!read) info.details.emplace_back("unreadable", read.error().message);
  return info;
}

class Survey {
 public:
  Survey(const File& file, const Signature& signature, StepBudget& budget)
      : signature_(signature), main_(file.subgraphs[signature.subgraph]) {
    for (const int32_t index : file.reachable_from(signature.subgraph, budget)) {
      const Subgraph& subgraph = file.subgraphs[index];
      for (const Operation& operation : subgraph.operations) visit(subgraph, operation, budget);
    }
  }

  MethodInfo method() {
    MethodInfo method = {.name = printable(signature_.name), .operators = most_frequent_first(counts_)};
    const std::span names(signature_.tensor_names);
    method.inputs = describe(main_.inputs, names.first(signature_.inputs), "input");
    method.outputs = describe(main_.outputs, names.subspan(signature_.inputs), "output");
    for (const int32_t index : main_.inputs) method.default_shapes.push_back(main_.tensors[index].shape);
    method.delegates = delegates_;
    method.blocker = blocker();
    return method;
  }

 private:
  using Names = std::span<const std::pair<int32_t, std::string_view>>;

  void visit(const Subgraph& subgraph, const Operation& operation, StepBudget& budget) {
    budget.spend(operation.inputs.size() + operation.outputs.size());
    const std::string name = printable(operation.name);
    ++counts_[name];
    if (operation.is_custom && name == "ethos-u") {
      constexpr size_t most_shown = 64;
      if (delegates_.size() < most_shown) delegates_.push_back(describe_npu_part(subgraph, operation));
    } else if (find_operator(operation) == nullptr) {
      unsupported_.insert(name);
    }
    for (const auto* indices : {&operation.inputs, &operation.outputs}) {
      for (const int32_t index : *indices) {
        if (index < 0) continue;
        const TensorSpec& tensor = subgraph.tensors[index];
        if (!dtype_of_element(tensor.element)) kinds_.insert(name_of_element(tensor.element));
        if (!tensor.obstacle.empty()) kinds_.emplace(tensor.obstacle);
      }
    }
  }

  std::vector<TensorInfo> describe(const std::vector<int32_t>& indices, Names given, std::string_view side) {
    const std::map<int32_t, std::string_view> names(given.begin(), given.end());
    std::vector<TensorInfo> infos;
    for (const int32_t index : indices) {
      const TensorSpec& tensor = main_.tensors[index];
      const std::string_view name = names.contains(index) ? names.at(index) : tensor.name;
      const std::optional<DType> dtype = dtype_of_element(tensor.element);
      TensorInfo info = {.name = name.empty() ? fmt::format("{}{}", side, infos.size()) : printable(name),
                         .dtype = dtype.value_or(DType::float32),
                         .shape = tensor.signature,
                         .dynamic = tensor.signature != tensor.shape};
      const std::string element = name_of_element(tensor.element);
      if (!dtype || (*dtype != DType::boolean && element != name_of(*dtype)))
        kinds_.insert(element + " as an input or output");
      // Arithmetic on int32 ignores a scale, so only an output can mean one.
      if (tensor.quant && (info.dtype != DType::int32 || side == "output")) {
        const CodeRange range = code_range(info.dtype);
        info.quantization = Quantization{tensor.quant.scale, tensor.quant.zero_point, range.min, range.max};
        info.quantization_note = "from the tensor";
      }
      infos.push_back(std::move(info));
    }
    return infos;
  }

  std::optional<Error> blocker() const {
    std::string text;
    const auto add = [&](const std::string& sentence) {
      text += (text.empty() ? "" : ". Also, ") + sentence;
    };
    if (!delegates_.empty()) {
      add("it was compiled by Vela for an Arm Ethos-U NPU, and sprat runs on the CPU. Give the .tflite file "
          "that Vela was given");
    }
    if (!unsupported_.empty()) {
      const bool one = unsupported_.size() == 1;
      add(fmt::format("it uses {} that sprat does not support: {}. Convert it again with {} replaced",
                      one ? "an operator" : fmt::format("{} operators", unsupported_.size()),
                      listed(unsupported_), one ? "that one" : "those"));
    }
    if (!kinds_.empty()) add("it has values of a kind that sprat does not support: " + listed(kinds_));
    return text.empty() ? std::nullopt : std::optional<Error>({Code::unsupported, text});
  }

  const Signature& signature_;
  const Subgraph& main_;
  std::map<std::string, int64_t> counts_;
  std::set<std::string> unsupported_;
  std::set<std::string> kinds_;
  std::vector<DelegateInfo> delegates_;
};

}  // namespace

ImportedModel import_file(const ImportRequest& request) {
  return import_parsed(read_file(request), request.limits);
}

ImportedModel import_parsed(File parsed, const Limits& limits) {
  const auto file = std::make_shared<const File>(std::move(parsed));
  ImportedModel model;
  model.info.format = "tflite";
  model.info.producer = printable(file->description);
  StepBudget budget(limits, 16, "the file's signatures have");
  for (const Signature& signature : file->signatures) {
    model.info.methods.push_back(Survey(*file, signature, budget).method());
    model.tracers.emplace_back(
        [file, subgraph = signature.subgraph](Graph& graph) { Interpreter(file, graph).trace(subgraph); });
  }
  // The model runs without its metadata.
  if (const Result<void> read = guarded("", [&] { apply_metadata(*file, model.info.methods[0]); }); !read)
    model.info.warnings.push_back("a part of the file's metadata is ignored: " + read.error().message);
  return model;
}

}  // namespace sprat::tflite

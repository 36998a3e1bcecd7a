// What a program says about itself, and whether each of its methods can run here.
#include <algorithm>
#include <map>
#include <set>

#include "base/failure.h"
#include "import/aten/operators.h"
#include "import/names.h"
#include "import/pte/backends.h"
#include "import/pte/interpreter.h"
#include "import/pte/io_quantization.h"
#include "import/pte/pte.h"
#include "import/pte/xnnpack.h"

namespace sprat::pte {
namespace {

using Names = std::set<std::string>;

// Everything that keeps a method from running.
struct Obstacles {
  Names backends;
  Names operators;
  Names types;
  Names missing_data;

  std::optional<Error> as_error() const {
    std::string text;
    const auto add = [&](const std::string& sentence) {
      text += (text.empty() ? "" : ". Also, ") + sentence;
    };
    for (const std::string& backend : backends) add(explain_backend(backend));
    if (!operators.empty()) {
      add(fmt::format(
          "it uses {} that sprat does not support: {}. Export it again with {} decomposed or replaced",
          operators.size() == 1 ? "an operator" : fmt::format("{} operators", operators.size()),
          listed(operators), operators.size() == 1 ? "that one" : "those"));
    }
    if (!types.empty())
      add(fmt::format("it has values of a type that sprat does not support: {}", listed(types)));
    const Code code = text.empty() ? Code::not_found : Code::unsupported;
    if (!missing_data.empty()) {
      add(fmt::format(
          "it keeps weights in a separate .ptd file, and no file given holds {}. Pass the .ptd that "
          "was exported with it (--data FILE.ptd)",
          listed(missing_data, 3)));
    }
    return text.empty() ? std::nullopt : std::optional<Error>({code, text});
  }
};

// A number is a tensor of rank 0, a string its UTF-8 bytes, and None an empty tensor.
TensorInfo describe_slot(const Method& method, int32_t slot, std::string name, Obstacles& obstacles) {
  TensorInfo info = {.name = std::move(name)};
  if (const TensorSlot* tensor = method.tensor(slot)) {
    info.dtype = tensor->type.dtype;
    info.shape = tensor->type.shape;
    info.dynamic = tensor->dynamic;
  } else if (method.get<int64_t>(slot) != nullptr) {
    info.dtype = DType::int64;
  } else if (method.get<double>(slot) != nullptr) {
    info.dtype = DType::float64;
  } else if (method.get<bool>(slot) != nullptr) {
    info.dtype = DType::boolean;
  } else if (const auto* text = method.get<std::string>(slot)) {
    info.dtype = DType::uint8;
    info.shape = {std::ssize(*text)};
  } else {
    info.shape = {0};
    if (method.get<std::monostate>(slot) == nullptr) obstacles.types.insert("a list as an input or output");
  }
  return info;
}

void check_complex_calls(const Method& method, Obstacles& obstacles) {
  const auto is_complex = [&](int32_t slot) {
    return method.tensor(slot) != nullptr && method.tensor(slot)->complex;
  };
  std::vector<bool> holds_complex(method.slots.size());
  for (int32_t slot = 0; slot < std::ssize(method.slots); ++slot) {
    const auto* list = method.get<SlotList>(slot);
    holds_complex[static_cast<size_t>(slot)] =
        list == nullptr ? is_complex(slot) : std::ranges::any_of(*list, is_complex);
  }
  for (const Instruction& call : method.instructions) {
    if (std::ranges::none_of(call.slots,
                             [&](int32_t slot) { return holds_complex[static_cast<size_t>(slot)]; }))
      continue;
    if (call.kind == Instruction::Kind::delegate) obstacles.types.insert("complex tensors in a delegate");
    if (call.kind != Instruction::Kind::kernel) continue;
    const std::string& name = method.operators[call.target];
    const aten::Operator* known = aten::find_operator(name);
    const bool works = known != nullptr && aten::takes_complex(*known);
    if (is_supported(name) && !works) obstacles.operators.insert(name + " on complex tensors");
  }
}

void describe_calls(const Method& method, MethodInfo& info, Obstacles& obstacles) {
  std::vector<int> kernel_calls(method.operators.size());
  std::vector<int> delegate_calls(method.delegates.size());
  for (const Instruction& instruction : method.instructions) {
    if (instruction.kind == Instruction::Kind::kernel) ++kernel_calls[instruction.target];
    if (instruction.kind == Instruction::Kind::delegate) ++delegate_calls[instruction.target];
  }
  std::map<std::string, int64_t> counts;
  for (size_t i = 0; i < kernel_calls.size(); ++i) {
    if (kernel_calls[i] == 0) continue;
    counts[method.operators[i]] += kernel_calls[i];
    if (!is_supported(method.operators[i])) obstacles.operators.insert(method.operators[i]);
  }
  std::map<const XnnpackPayload*, int64_t> payload_calls;
  for (size_t i = 0; i < delegate_calls.size(); ++i) {
    if (delegate_calls[i] == 0) continue;
    const Delegate& delegate = method.delegates[i];
    info.delegates.push_back(describe_delegate(delegate));
    if (delegate.xnnpack) {
      payload_calls[delegate.xnnpack.get()] += delegate_calls[i];
    } else {
      obstacles.backends.insert(delegate.backend);
    }
  }
  for (const auto& [payload, calls] : payload_calls) {
    for (const auto& [name, count] : payload->operators()) counts[name] += count * calls;
    obstacles.operators.insert(payload->unsupported().begin(), payload->unsupported().end());
    obstacles.missing_data.insert(payload->missing_data().begin(), payload->missing_data().end());
  }
  info.operators = most_frequent_first(counts);
}

MethodInfo describe_method(const Method& method, const ConstantMethods& constants) {
  MethodInfo info = {.name = method.name};
  Obstacles obstacles = {.types = {method.unsupported_types.begin(), method.unsupported_types.end()},
                         .missing_data = {method.missing_data.begin(), method.missing_data.end()}};
  const IoQuantization quantization(method, constants);
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    if (!is_given(method, method.inputs[i])) continue;
    info.inputs.push_back(describe_slot(method, method.inputs[i], fmt::format("input{}", i), obstacles));
    quantization.describe(method.inputs[i], info.inputs.back());
  }
  for (size_t i = 0; i < method.outputs.size(); ++i) {
    info.outputs.push_back(describe_slot(method, method.outputs[i], fmt::format("output{}", i), obstacles));
    quantization.describe(method.outputs[i], info.outputs.back());
  }
  describe_calls(method, info, obstacles);
  check_complex_calls(method, obstacles);
  info.blocker = obstacles.as_error();
  return info;
}

ImportedModel import_file(const Bytes& file, const ImportRequest& request) {
  const auto program = std::make_shared<const Program>(read_program(file, request.data_files));
  const ConstantMethods constants(*program);
  ImportedModel model = {.info = {.format = "pte"}};
  for (const Method& method : program->methods) {
    model.info.methods.push_back(describe_method(method, constants));
    model.tracers.emplace_back([program, &method](Graph& graph) { trace(method, graph); });
  }
  return model;
}

}  // namespace

ImportedModel import_program(const ImportRequest& request) { return import_file(request.file, request); }

ImportedModel import_bundle(const ImportRequest& request) {
  Bundle bundle = read_bundle(request.file);
  require(bundle.program.size() >= 8 && bundle.program.text().substr(4, 4) == "ET12",
          "the bundle holds no program of format ET12");
  ImportedModel model = import_file(bundle.program, request);
  model.info.format = "bpte";
  for (auto& [name, cases] : bundle.suites) {
    const auto method = std::ranges::find(model.info.methods, name, &MethodInfo::name);
    require(method != model.info.methods.end(), "it has test cases for '{}', which is none of its methods",
            printable(name));
    std::ranges::move(cases, std::back_inserter(method->test_cases));
  }
  return model;
}

}  // namespace sprat::pte

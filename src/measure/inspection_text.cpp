#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "measure/text.h"
#include "sprat/measure/report.h"

namespace sprat::measure {
namespace {

std::string stored_as(float real, const TensorInfo& info) {
  const Quantization& quantization = *info.quantization;
  const Tensor code = unwrap(quantize(Tensor::borrow(Shape{}, &real), info.dtype, quantization));
  const int64_t stored = unwrap(code.to(DType::int64)).values<int64_t>()[0];
  const double meaning = static_cast<double>(stored - quantization.zero_point) * quantization.scale;
  const bool clamped = std::abs(meaning - real) > quantization.scale;
  return fmt::format("{:.1f} is stored as {}{}", real, stored, clamped ? " (out of range)" : "");
}

std::string quantization_text(const TensorInfo& info) {
  const auto& [scale, zero_point, quant_min, quant_max] = *info.quantization;
  const auto real = [&](int64_t code) {
    return static_cast<double>(code - info.quantization->zero_point) * info.quantization->scale;
  };
  constexpr std::string_view indent = "      ";
  std::string text = wrap(indent, fmt::format("scale {}, zero point {}, codes {} to {}", scale, zero_point,
                                              quant_min, quant_max));
  text +=
      wrap(indent, fmt::format("real = (code {} {}) * {}, from {:.5g} to {:.5g}", zero_point < 0 ? '+' : '-',
                               std::abs(int64_t{zero_point}), scale, real(quant_min), real(quant_max)));
  text += wrap(indent, stored_as(0, info) + ", " + stored_as(1, info));
  if (!info.quantization_note.empty()) text += wrap(indent, "source: " + info.quantization_note);
  return text;
}

std::string numbers_text(const std::vector<float>& numbers) {
  std::string text;
  for (const float number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ",", number);
  return text;
}

std::string tensors_text(std::string_view heading, const std::vector<TensorInfo>& tensors) {
  std::string text = fmt::format("\n{}\n{}", heading, tensors.empty() ? "  none\n" : "");
  for (const TensorInfo& info : tensors) {
    if (info.undeclared()) {
      text += fmt::format("  {}  (the file gives no type or shape)\n", printable(info.name));
      continue;
    }
    const bool bounded = info.dynamic && std::count(info.shape.begin(), info.shape.end(), -1) == 0;
    text += fmt::format("  {}  {}  {}{}\n", printable(info.name), info.dtype, bounded ? "up to " : "",
                        info.shape);
    if (info.quantization) text += quantization_text(info);
    if (info.normalization) {
      text += fmt::format("      takes (pixel - {}) / {}\n", numbers_text(info.normalization->mean),
                          numbers_text(info.normalization->deviation));
    }
    if (!info.labels.empty()) text += wrap("      labels: ", join_some(info.labels, 5));
  }
  return text;
}

std::string shapes_text(const GraphInfo& graph, std::span<const int> nodes) {
  std::vector<std::string> shapes;
  for (const int node : nodes) shapes.push_back(to_string(graph.nodes[node].shape));
  return join_some(shapes, 6);
}

std::string summary_text(const Inspection& inspection) {
  const auto line = [](std::string_view label, std::string_view text) {
    return wrap(fmt::format("{:<11}", label), text);
  };
  const ModelInfo& model = inspection.model;
  std::string text = line("File", fmt::format("{} ({}, {})", printable(model.source), model.format,
                                              format_bytes(model.file_bytes)));
  std::vector<std::string> others;
  for (const MethodInfo& method : model.methods) {
    if (method.name != inspection.method.name) others.push_back(printable(method.name));
  }
  text +=
      line("Method", printable(inspection.method.name) + (others.empty() ? "" : "; also " + join(others)));
  if (inspection.blocker) {
    text += line("Runs here", "no: " + inspection.blocker->message);
  } else {
    text += line("Runs here", fmt::format("yes, with {} on {}", name_of(inspection.isa),
                                          plural(static_cast<size_t>(inspection.threads), "thread")));
  }
  if (const auto& plan = inspection.plan) {
    text += line("Precision", plan->precision + (plan->bit_exact ? ", the same bits on every CPU"
                                                                 : ", with float steps whose last bits "
                                                                   "depend on the CPU"));
    if (std::ranges::any_of(inspection.method.inputs, &TensorInfo::dynamic)) {
      text +=
          line("Planned", fmt::format("for {}, giving {}", shapes_text(plan->imported, plan->imported.inputs),
                                      shapes_text(plan->imported, plan->imported.outputs)));
    }
    text += line("Work", fmt::format("{} multiply-adds in {}", format_count(plan->macs),
                                     plural(plan->steps.size(), "step")));
    text += line("Memory",
                 fmt::format("{} of weights, an arena of {}{}", format_bytes(plan->weight_bytes),
                             format_bytes(plan->arena_bytes),
                             plan->state_bytes ? ", " + format_bytes(plan->state_bytes) + " of state" : ""));
  }
  if (const size_t count = inspection.method.test_cases.size()) {
    text += line("Bundled", plural(count, "test case") + ", which `sprat run` checks");
  }
  return text;
}

// A model can have dozens of delegates of one backend. Those with nothing to tell share a line.
std::string delegates_text(const std::vector<DelegateInfo>& delegates) {
  std::string text;
  for (auto first = delegates.begin(), last = first; first != delegates.end(); first = last) {
    size_t bytes = 0;
    do {
      bytes += last++->bytes;
    } while (last != delegates.end() && last->backend == first->backend && last->details == first->details);
    text += fmt::format("  {}: {}, {}\n", printable(first->backend),
                        plural(static_cast<size_t>(last - first), "part"), format_bytes(bytes));
    for (const auto& [label, detail] : first->details) text += wrap("      " + label + ": ", detail);
  }
  return text.empty() ? text : "\nDelegates\n" + text;
}

}  // namespace

std::string to_text(const Inspection& inspection) {
  const MethodInfo& method = inspection.method;
  std::string text = summary_text(inspection) + tensors_text("Inputs", method.inputs) +
                     tensors_text("Outputs", method.outputs) + delegates_text(method.delegates);
  Table operators("rl");
  for (const auto& [name, count] : method.operators) operators.add({std::to_string(count), name});
  if (!method.operators.empty()) text += "\nOperators\n" + operators.text("  ");
  if (!inspection.warnings.empty()) text += "\nWarnings\n";
  for (const std::string& warning : inspection.warnings) text += wrap("  - ", warning);
  return terminal_safe(text);
}

}  // namespace sprat::measure

#include "sprat/measure/closeness.h"

#include "measure/graph_facts.h"

namespace sprat::measure {
namespace {

std::optional<float> dequantized_step(const GraphInfo& graph, size_t output) {
  if (output >= graph.outputs.size()) return {};
  const NodeInfo* node = &graph.nodes[graph.outputs[output]];
  while (moves_values(*node)) node = &graph.nodes[node->inputs[0]];
  if (node->op != "dequantize") return {};
  const std::optional<Quantization>& codes = graph.nodes[node->inputs[0]].quantization;
  return codes ? std::optional(codes->scale) : std::nullopt;
}

}  // namespace

Result<Tensor> real_values(const Tensor& tensor, const std::optional<Quantization>& quantization) {
  return quantization && !is_float(tensor.dtype()) ? dequantize(tensor, *quantization) : tensor;
}

std::optional<float> output_step(const MethodInfo& method, const PlanInfo& plan, size_t output) {
  if (const auto& quantization = method.outputs[output].quantization) return quantization->scale;
  const std::optional<float> step = dequantized_step(plan.imported, output);
  return step ? step : dequantized_step(plan.optimized, output);
}

}  // namespace sprat::measure

#include "api/describe.h"

#include <algorithm>
#include <map>

#include "ops/coded_matmul.h"
#include "ops/ops.h"

namespace sprat {
namespace {

bool has_weights(Value value) {
  return value.is(ops::conv_op) || value.is(ops::linear_op) || value.is(ops::dynamic_linear_op);
}

NodeInfo describe_node(Value value, const std::vector<int>& positions) {
  const Op& op = *value->op;
  NodeInfo info = {.name = value.graph().layer_name(value),
                   .op = op.name,
                   .attributes = op.describe == nullptr ? "" : op.describe(*value),
                   .dtype = value.dtype(),
                   .shape = value.shape(),
                   .constant = value.is_constant(),
                   .macs = op.macs == nullptr || value.is_constant() ? 0 : op.macs(*value)};
  for (const Value input : value->inputs) info.inputs.push_back(positions[input->id]);
  if (value.quant()) {
    const CodeRange range = code_range(value.dtype());
    info.quantization = {value.quant().scale, value.quant().zero_point, range.min, range.max};
  }
  if (has_weights(value)) {
    info.weight_shape = value.input(1).shape();
    info.weight_scales = value->inputs.size() > 3 ? value.input(3).type().elements() : 0;
  }
  return info;
}

const char* precision_of(Value value) {
  if (value.is(ops::dynamic_linear_op))
    return value.input(1).dtype() == DType::uint4 ? "int4" : "dynamic_int8";
  return is_8_bit(value.input(0).dtype()) ? "int8" : "fp32";
}

// By multiply-adds; in a model that has none, by the results of its arithmetic.
std::string precision_of(const std::vector<Value>& nodes, const GraphInfo& graph, bool has_macs) {
  std::map<std::string, int64_t> shares;
  int64_t total = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Value value = nodes[i];
    const bool converts = value.is(ops::quantize_op) || value.is(ops::dequantize_op);
    if (value.is_constant() || value->from_sizes || value->op->reference == nullptr || converts) continue;
    const int64_t share = has_macs ? graph.nodes[i].macs : value.type().elements();
    shares[precision_of(value)] += share;
    total += share;
  }
  for (const auto& [precision, share] : shares) {
    if (total != 0 && share >= total - total / 10) return precision;
  }
  return total == 0 ? "fp32" : "mixed";
}

// Whether a node does no float arithmetic but the correctly rounded kind in quantize, dequantize and
// rescaling.
bool is_bit_exact(Value value) {
  const auto is_float_value = [](Value v) { return is_float(v.dtype()); };
  if (value.is_constant() || value->op->reference == nullptr) return true;
  if (value.is(ops::conv_op) || value.is(ops::linear_op)) return !is_float_value(value.input(0));
  for (const Op* op : {&ops::quantize_op, &ops::dequantize_op, &ops::coded_matmul_op, &ops::table_op,
                       &ops::transpose_op, &ops::slice_op, &ops::strided_op, &ops::concat_op, &ops::pad_op}) {
    if (value.is(*op)) return true;
  }
  return !is_float_value(value) && std::ranges::none_of(value->inputs, is_float_value);
}

}  // namespace

GraphInfo describe_graph(Graph& graph) {
  GraphInfo info;
  std::vector<int> positions(graph.node_count());
  for (const Value value : graph.schedule()) {
    positions[value->id] = static_cast<int>(info.nodes.size());
    info.nodes.push_back(describe_node(value, positions));
  }
  for (const Value input : graph.inputs) info.inputs.push_back(positions[input->id]);
  for (const Value output : graph.outputs) info.outputs.push_back(positions[output->id]);
  info.scores = describe_scores(graph);
  return info;
}

PlanInfo describe_plan(Graph& optimized, const Plan& plan, const Target& target) {
  PlanInfo info = {.optimized = describe_graph(optimized),
                   .steps = plan.step_infos,
                   .arena = plan.blocks,
                   .declined = optimized.declined,
                   .arena_bytes = plan.arena_bytes + plan.scratch_bytes * target.threads};
  for (const Bytes& constant : plan.constants) info.weight_bytes += constant.size();
  for (const State& state : optimized.states) info.state_bytes += state.before.type().bytes();
  for (const NodeInfo& node : info.optimized.nodes) info.macs += node.macs;
  const std::vector<Value> nodes = optimized.schedule();
  info.precision = precision_of(nodes, info.optimized, info.macs != 0);
  const auto uses_fp16 = [](const StepInfo& step) {
    return step.kernel.find(name_of(KernelId::conv_f16)) != std::string::npos;
  };
  if (info.precision == "fp32" && std::ranges::any_of(info.steps, uses_fp16)) info.precision = "fp16";
  const auto has_subprogram = [](const Observation& stop) { return stop.subprogram != nullptr; };
  info.bit_exact = std::ranges::all_of(nodes, is_bit_exact) &&
                   std::ranges::none_of(optimized.observations, has_subprogram);
  info.depends_on_data = !optimized.observations.empty();
  return info;
}

}  // namespace sprat

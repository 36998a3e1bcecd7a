#include "plan/select/select.h"

#include <algorithm>

namespace sprat {
namespace {

// In each line, the later ones take what the earlier ones leave.
// clang-format off
constexpr Selector selectors[] = {
    select_arithmetic, select_pointwise,
    select_coded_linear, select_depthwise, select_conv_f16, select_conv,
    select_nibble_linear, select_dynamic_linear,
    select_attention,
    select_channelwise,
    select_convert, select_convert_16,
    select_dynamic_conv,
    select_fourier,
    select_matmul,
    select_movement,
    select_pool,
    select_recurrent,
    select_rescale,
    select_resize,
    select_rows,
    select_selection,
};
// clang-format on

// Followed by the operands' types, then the attributes.
struct ReferenceParams {
  Status (*reference)(const Call&);
  size_t operands;
  TensorType result;
};

Candidates select_reference(const Request& request) {
  const Value node = request.node;
  StagePlan stage = whole_stage(node, node->inputs);
  const auto append = [&](const void* data, size_t size) {
    const auto* bytes = static_cast<const std::byte*>(data);
    stage.params.insert(stage.params.end(), bytes, bytes + size);
  };
  const ReferenceParams params = {node->op->reference, node->inputs.size(), node.type()};
  append(&params, sizeof params);
  for (const Value operand : node->inputs) append(&operand.type(), sizeof(TensorType));
  append(node->attributes.data(), node->attributes.size() * sizeof(int64_t));
  return {stage};
}

bool touches_empty_tensor(Value node) {
  const auto is_empty = [](Value x) { return x->type.elements() == 0; };
  return is_empty(node) || std::ranges::any_of(node->inputs, is_empty);
}

}  // namespace

Status run_reference(const Work& work) {
  static_assert(max_node_inputs <= max_stage_operands);
  const auto* params = static_cast<const ReferenceParams*>(work.params);
  const auto* types = reinterpret_cast<const TensorType*>(params + 1);
  if (params->result.elements() == 0) return Status::ok;
  TensorView views[max_node_inputs];
  for (size_t i = 0; i < params->operands; ++i)
    views[i] = {types[i], const_cast<std::byte*>(work.operands[i])};
  return params->reference(
      {types + params->operands, {views, params->operands}, {params->result, work.output}});
}

Candidates select_with(Selector selector, const Request& request) {
  // No kernel takes an empty tensor, and a count can make one at any binding.
  if (selector != select_reference && touches_empty_tensor(request.node)) return select_kernels(request);
  Candidates candidates = selector(request);
  for (StagePlan& stage : candidates) stage.selector = selector;
  return candidates;
}

Candidates select_kernels(const Request& request) {
  if (request.target.isa != Isa::reference && !request.node->inputs.empty() &&
      !touches_empty_tensor(request.node)) {
    for (const Selector selector : selectors) {
      if (Candidates candidates = select_with(selector, request); !candidates.empty()) return candidates;
    }
  }
  Candidates candidates = select_with(select_reference, request);
  // At other sizes a kernel may take the node.
  candidates[0].selector = nullptr;
  return candidates;
}

}  // namespace sprat

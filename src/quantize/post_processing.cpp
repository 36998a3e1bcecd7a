#include "quantize/post_processing.h"

#include <algorithm>

#include "emit/onnx/tracing.h"
#include "ops/suppress.h"

namespace sprat::quantizer {
namespace {

// In the order in which `Graph::schedule` comes upon them.
std::vector<Value> last_float_tensors(Graph& graph) {
  const std::vector<bool> is_after = post_processing_of(graph);
  std::vector<bool> seen(graph.node_count());
  std::vector<Value> found;
  std::vector<Value> pending(graph.outputs.rbegin(), graph.outputs.rend());
  pending.insert(pending.end(), graph.observed.rbegin(), graph.observed.rend());
  while (!pending.empty()) {
    const Value node = pending.back();
    pending.pop_back();
    if (seen[node->id] || node.is_constant()) continue;
    seen[node->id] = true;
    if (!is_after[node->id] && node.dtype() == DType::float32) {
      found.push_back(node);
    } else {
      pending.insert(pending.end(), node->inputs.rbegin(), node->inputs.rend());
    }
  }
  return found;
}

}  // namespace

std::vector<bool> post_processing_of(Graph& graph) {
  std::vector<bool> is_after(graph.node_count());
  const auto is_from_data = [&](Dim size) { return emit::comes_from_data(graph, size); };
  for (const Value node : graph.schedule()) {
    is_after[node->id] = node.is(ops::suppress_op) || std::ranges::any_of(node.dims(), is_from_data) ||
                         std::ranges::any_of(node->open_attributes, is_from_data) ||
                         std::ranges::any_of(node->inputs, [&](Value x) { return bool{is_after[x->id]}; });
  }
  return is_after;
}

void copy_without_post_processing(Graph& whole, Graph& part) {
  whole.outputs = last_float_tensors(whole);
  whole.observed.clear();
  std::vector<Value> copies(whole.node_count());
  for (size_t i = 0; i < whole.inputs.size(); ++i) copies[whole.inputs[i]->id] = part.inputs[i];
  for (size_t layer = 0; const Value node : whole.schedule()) {
    if (copies[node->id]) continue;
    if (std::exchange(layer, node->layer) != node->layer) part.begin_layer(whole.layer_name(node));
    std::vector<Value> operands;
    for (const Value operand : node->inputs) operands.push_back(copies[operand->id]);
    copies[node->id] = node.is(constant_op) ? part.constant(node.type(), *node->bytes)
                                            : part.add_like(node, std::move(operands), node.type());
  }
  for (const Value output : whole.outputs) part.outputs.push_back(copies[output->id]);
}

}  // namespace sprat::quantizer

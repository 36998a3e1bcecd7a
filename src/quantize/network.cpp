#include "quantize/network.h"

#include <algorithm>

#include "ops/recurrent.h"
#include "passes/coded_weights.h"
#include "quantize/post_processing.h"

namespace sprat::quantizer {
namespace {

// Such a value is a constant in a trace whose sizes are fixed.
bool is_known(Value value) { return value.is_constant() || value->from_sizes; }

bool is_float_layer(Value node) {
  return passes::is_layer(node) && node->inputs.size() == 3 && !is_known(node.input(0)) &&
         node.input(1).is_constant() && node.input(2).is_constant() && node.input(1).type().elements() > 0 &&
         !node.is_empty() && !passes::is_dequantized(node.input(1));
}

bool has_other_weights(Value node) {
  const bool is_table = node.is(ops::gather_op) && node.attrs<IndexAttrs>().axis == 0;
  // A projection is multiplied into the weights as they are written.
  if (!is_table && (!node.is(ops::recurrent_op) || ops::recurrent_operands(node).projection)) return false;
  const Value weights = node.input(weights_position(node));
  return weights.is_constant() && weights.rank() == 2 && !weights.is_empty() &&
         !passes::is_dequantized(weights);
}

std::vector<Value> operands_as_codes(Value node) {
  if (node.dtype() != DType::float32 || node->inputs.empty() || is_known(node.input(0))) return {};
  const Value x = node.input(0);
  if (node.is(ops::concat_op)) return node->inputs;
  if (node.is(ops::pad_op) && passes::pad_value(node) != 0) return {};
  if (passes::only_moves_elements(node) || shares_scale(node)) return {x};
  if (node.is(ops::reduce_op) && node.attrs<ReduceAttrs>().kind == Reduce::mean) return {x};
  // These become tables.
  if (node.is(ops::unary_op) && is_reproducible(node.attrs<UnaryAttrs>().kind)) return {x};
  if (!node.is(ops::binary_op) || node.attrs<BinaryAttrs>().kind > Binary::divide) return {};
  if (passes::scalar_of(node.input(1))) return {x};
  return node.attrs<BinaryAttrs>().kind == Binary::divide ? std::vector<Value>() : node->inputs;
}

}  // namespace

bool shares_scale(Value node) {
  return node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) || node.is(ops::concat_op) ||
         node.is(ops::pad_op);
}

Network::Network(Graph& source)
    : graph(source),
      order(graph.schedule()),
      is_output_(graph.node_count()),
      site_by_id_(graph.node_count(), no_site),
      readers_(graph.node_count()),
      coded_operands_(graph.node_count()) {
  std::erase_if(order, is_known);
  for (const Value output : graph.outputs) is_output_[output->id] = true;
  for (const Value observed : graph.observed) is_output_[observed->id] = true;
  const std::vector<bool> stays_float = post_processing_of(graph);
  for (const Value node : order) {
    for (const Value operand : node->inputs) readers_[operand->id].push_back(node);
    if (stays_float[node->id]) continue;
    coded_operands_[node->id] = operands_as_codes(node);
    if (node.dtype() != DType::float32) continue;
    if (passes::only_moves_elements(node) && !is_known(node.input(0))) {
      site_by_id_[node->id] = site_of(node.input(0));
      continue;
    }
    site_by_id_[node->id] = sites.size();
    if (is_float_layer(node)) layers.push_back(sites.size());
    if (is_float_layer(node) || has_other_weights(node)) with_weights_.push_back(sites.size());
    sites.push_back(node);
  }
}

std::vector<const Op*> Network::signature() const {
  std::vector<const Op*> kinds;
  for (const Value site : sites) kinds.push_back(site->op);
  return kinds;
}

}  // namespace sprat::quantizer

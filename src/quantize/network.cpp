#include "quantize/network.h"

#include <algorithm>

#include "passes/coded_weights.h"

namespace sprat::quantizer {
namespace {

bool is_float_layer(Value node) {
  return passes::is_layer(node) && node->inputs.size() == 3 && !node.input(0).is_constant() &&
         node.input(1).is_constant() && node.input(2).is_constant() && node.input(1).type().elements() > 0 &&
         node.type().elements() > 0 && !passes::is_dequantized(node.input(1));
}

}  // namespace

Network::Network(Graph& source)
    : graph(source),
      order(graph.schedule()),
      site_by_id_(graph.node_count(), no_site),
      readers_(graph.node_count()) {
  for (const Value node : order) {
    if (node.is_constant()) continue;
    for (const Value operand : node->inputs) readers_[operand->id].push_back(node);
    if (node.dtype() != DType::float32) continue;
    if (passes::only_moves_elements(node) && !node.input(0).is_constant()) {
      site_by_id_[node->id] = site_of(node.input(0));
      continue;
    }
    site_by_id_[node->id] = sites.size();
    if (is_float_layer(node)) layers.push_back(sites.size());
    sites.push_back(node);
  }
}

bool Network::is_output(Value value) const { return std::ranges::count(graph.outputs, value) != 0; }

std::vector<const Op*> Network::signature() const {
  std::vector<const Op*> kinds;
  for (const Value site : sites) kinds.push_back(site->op);
  return kinds;
}

}  // namespace sprat::quantizer

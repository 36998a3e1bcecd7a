#include "quantize/choice.h"

#include <algorithm>

#include "emit/integer_forms.h"

namespace sprat::quantizer {
namespace {

bool is_depthwise(Value layer) {
  return layer.is(ops::conv_op) && layer.attrs<ConvAttrs>().groups > 1 &&
         layer.attrs<ConvAttrs>().groups == layer.input(1).shape()[0] && layer.input(1).shape().back() == 1;
}

bool gives_only_codes(const Network& network, const Choice& choice, Value node) {
  if (choice.has_layer(network, node)) return choice.format != Format::onnx || is_depthwise(node);
  return choice.integers_only && network.is_site(node) && !node.is(input_op) &&
         !emit::has_integer_form(choice.format, node, DType::int16);
}

// Given which of the nodes before it can.
bool can_be_coded(const Network& network, const Choice& choice, Value node, const std::vector<bool>& coded) {
  if (choice.has_layer(network, node) || choice.takes_codes_for(node)) return true;
  if (!choice.integers_only) {
    const std::vector<Value>& operands = network.coded_operands(node);
    return !operands.empty() && std::ranges::all_of(operands, [&](Value x) { return bool{coded[x->id]}; }) &&
           emit::has_integer_form(choice.format, node, DType::int8);
  }
  if (network.site_of(node) == Network::no_site || network.is_layer(node)) return false;
  return gives_only_codes(network, choice, node) || std::ranges::all_of(node->inputs, [&](Value x) {
           return coded[x->id] || network.site_of(x) == Network::no_site;
         });
}

}  // namespace

std::vector<bool> coded_nodes(const Network& network, const Choice& choice) {
  std::vector<bool> coded(network.graph.node_count());
  if (choice.scheme != Scheme::fixed) return coded;
  for (const Value node : network.order) coded[node->id] = can_be_coded(network, choice, node, coded);

  std::vector<bool> wanted_as_float(network.graph.node_count());
  for (size_t i = 0; i < network.graph.outputs.size(); ++i) {
    if (!choice.int8_outputs.contains(i)) wanted_as_float[network.graph.outputs[i]->id] = true;
  }
  for (const Value observed : network.graph.observed) wanted_as_float[observed->id] = true;
  for (auto node = network.order.rbegin(); node != network.order.rend(); ++node) {
    const size_t id = (*node)->id;
    if (wanted_as_float[id] && !gives_only_codes(network, choice, *node)) coded[id] = false;
    if (coded[id] || choice.has_layer(network, *node)) continue;
    for (const Value operand : (*node)->inputs) wanted_as_float[operand->id] = true;
  }
  return coded;
}

SiteUses uses_of(const Network& network, const Choice& choice) {
  const std::vector<bool> coded = coded_nodes(network, choice);
  SiteUses uses(network.sites.size());
  for (const Value node : network.order) {
    const bool is_layer = choice.has_layer(network, node);
    if (network.is_site(node)) {
      uses[network.site_of(node)].is_int8_layer = is_layer;
      uses[network.site_of(node)].coded = coded[node->id] || choice.takes_codes_for(node);
    }
    // The inputs of 4-bit layers are rounded too finely to matter.
    if (choice.scheme == Scheme::int4) continue;
    for (const Value operand : node->inputs) {
      if (network.site_of(operand) == Network::no_site) continue;
      SiteUse& use = uses[network.site_of(operand)];
      const bool takes_codes = is_layer || coded[node->id];
      use.is_quantized |= takes_codes && !coded[operand->id];
      use.is_dequantized |= !takes_codes && coded[operand->id];
    }
  }
  return uses;
}

// Fewer int8 layers never round more tensors.
std::set<size_t> sites_needing_ranges(const Network& network, const Choice& choice) {
  const SiteUses uses = uses_of(network, choice);
  std::set<size_t> sites;
  for (size_t site = 0; site < uses.size(); ++site) {
    if (uses[site].is_rounded() || choice.integers_only) sites.insert(site);
  }
  for (const size_t i : choice.int8_outputs) sites.insert(network.site_of(network.graph.outputs[i]));
  return sites;
}

}  // namespace sprat::quantizer

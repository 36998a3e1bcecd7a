#include "quantize/channel_groups.h"

#include <algorithm>
#include <map>

#include "quantize/gates.h"
#include "quantize/partition.h"

namespace sprat::quantizer {
namespace {

// A bound, as of ReLU6, stays where it is. Enlarged channels stay below the tensor's peak, and so within the
// bounds only if neither is nearer to zero than the other.
bool can_enlarge(const Network& network, Value node) {
  if (node.is(ops::layer_norm_op)) return node.input(1).is_constant() && node.input(2).is_constant();
  if (!network.is_layer(node)) return false;
  const Bounds& bounds = node.attrs<ConvAttrs>().bounds;
  return bounds.max > 0 && (bounds.min == 0 || bounds.min == -bounds.max);
}

bool is_at_most_relu(const Bounds& bounds) {
  return bounds.max == Bounds().max && (bounds.min == 0 || bounds.min == Bounds().min);
}

bool commutes_with_factors(Value node) {
  const int last = node.rank() - 1;
  if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op))
    return is_at_most_relu(node.attrs<PoolAttrs>().bounds);
  if (node.is(ops::transpose_op)) return node.attrs<TransposeAttrs>().order[last] == last;
  if (node.is(ops::pad_op)) return passes::pad_value(node) == 0;
  if (node.is(ops::reduce_op)) {
    const auto& attrs = node.attrs<ReduceAttrs>();
    return attrs.last <= last && (attrs.kind <= Reduce::mean || attrs.kind == Reduce::max);
  }
  if (passes::is_unary(node, Unary::clamp))
    return is_at_most_relu({node.attrs<UnaryAttrs>().alpha, node.attrs<UnaryAttrs>().beta});
  return passes::under_reshape(node) != node || node.is(ops::resize_op) || node.is(ops::slice_op) ||
         passes::is_unary(node, Unary::leaky_relu);
}

// The positions of the operands whose factors the node passes on, if they are all the same.
std::vector<size_t> passed_operands(Value node) {
  if (!node.is(ops::binary_op))
    return commutes_with_factors(node) ? std::vector<size_t>{0} : std::vector<size_t>();
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  if (!is_at_most_relu(bounds)) return {};
  if (kind == Binary::add || kind == Binary::subtract) return {0, 1};
  if (kind != Binary::multiply && kind != Binary::prelu) return {};
  if (node.input(1).is_constant() || is_gate(node.input(1))) return {0};
  return kind == Binary::multiply && is_gate(node.input(0)) ? std::vector<size_t>{1} : std::vector<size_t>();
}

bool has_channels(Value x) {
  return x.dtype() == DType::float32 && x.rank() > 0 && !x.dims().back().is_open();
}

std::optional<ScaledSites> excited_part(const Network& network, const ChannelGroup& group) {
  for (const size_t site : group.members) {
    const Value product = network.sites[site];
    if (!product.is(ops::binary_op) || product.attrs<BinaryAttrs>().kind != Binary::multiply) continue;
    const Value gate = product.input(1 - passed_operands(product)[0]);
    if (!network.is_layer(gate) || network.is_output(gate) || network.readers(gate).size() != 1 ||
        gate.dims().back() != product.dims().back() || shutting_level(network, gate))
      continue;
    ScaledSites part = {{network.site_of(gate)}, {network.site_of(gate), site}};
    const std::vector<Value>& readers = network.readers(product);
    if (!std::ranges::all_of(readers, [&](Value reader) { return network.is_layer(reader); })) continue;
    for (const Value reader : readers) part.readers.push_back(network.site_of(reader));
    return part;
  }
  return {};
}

}  // namespace

std::vector<ChannelGroup> channel_groups(const Network& network, bool may_split_gates) {
  // Factors would make two sets of weights out of one that layers share. A gate's are too few to matter.
  std::map<Fingerprint, int> users;
  for (const size_t layer : network.layers) ++users[network.sites[layer].input(1)->fingerprint];
  const auto shares_weights = [&](Value node) {
    return network.is_layer(node) && users[node.input(1)->fingerprint] > 1 && !shutting_level(network, node);
  };

  Partition classes(network.graph.node_count());
  std::vector<Value> fixed;  // Values that something needs as they are.
  for (const Value node : network.order) {
    std::vector<size_t> passed;
    if (has_channels(node) && network.site_of(node) != Network::no_site)
      passed = may_split_gates && can_split(network, node) ? std::vector<size_t>{0} : passed_operands(node);
    if (std::ranges::any_of(passed, [&](size_t i) {
          const Value x = node.input(i);
          return network.site_of(x) == Network::no_site || !has_channels(x) ||
                 x.dims().back() != node.dims().back();
        }))
      passed.clear();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (std::ranges::count(passed, i) != 0) {
        classes.join(node.input(i)->id, node->id);
      } else if (!network.is_layer(node) || shares_weights(node)) {
        fixed.push_back(node.input(i));
      }
    }
    const bool is_source = has_channels(node) && network.is_site(node) && can_enlarge(network, node);
    if (network.is_output(node) || (passed.empty() && (!is_source || shares_weights(node))))
      fixed.push_back(node);
  }

  std::map<size_t, ChannelGroup> groups;
  for (size_t site = 0; site < network.sites.size(); ++site) {
    const Value node = network.sites[site];
    ChannelGroup& own = groups[classes.find(node->id)];
    own.members.push_back(site);
    if (network.is_layer(node) || node.is(ops::layer_norm_op)) own.sources.push_back(site);
    if (may_split_gates && can_split(network, node)) own.gates.push_back(site);
    if (network.is_layer(node)) groups[classes.find(node.input(0)->id)].readers.push_back(site);
  }
  for (const Value value : fixed) groups.erase(classes.find(value->id));
  std::vector<ChannelGroup> usable;
  for (auto& [root, group] : groups) {
    if (group.sources.empty() || group.readers.empty()) continue;
    group.excited = excited_part(network, group);
    usable.push_back(std::move(group));
  }
  return usable;
}

}  // namespace sprat::quantizer

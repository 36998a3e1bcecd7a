#include "quantize/candidates.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "ops/recurrent.h"

namespace sprat::quantizer {
namespace {

// Layers with fewer multiply-adds for each element that they read or write save less than converting costs.
constexpr int64_t least_work_per_element = 16;
// Fewer weights save too little to be worth any error, unless that makes their layer faster too.
constexpr int64_t fewest_stored_weights = 8192;
// A shorter row would be little smaller with its scale.
constexpr int64_t shortest_stored_row = 8;

// `*` stands for any text.
bool fits_pattern(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  name.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  for (size_t next = pattern.find('*'); next != std::string_view::npos; next = pattern.find('*')) {
    const size_t found = name.find(pattern.substr(0, next));
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + next);
    pattern.remove_prefix(next + 1);
  }
  return name.ends_with(pattern);
}

const Shape& weights_shape(const Network& network, size_t site) {
  return network.sites[site].input(weights_position(network.sites[site])).shape();
}

std::set<size_t> named_sites(const Network& network, const std::vector<std::string>& patterns) {
  const std::vector<size_t>& all = network.with_weights();
  const auto name_of_site = [&](size_t site) { return network.graph.layer_name(network.sites[site]); };
  std::set<size_t> named;
  for (const std::string& pattern : patterns) {
    bool is_found = false;
    for (const size_t site : all) {
      if (!fits_pattern(name_of_site(site), pattern)) continue;
      named.insert(site);
      is_found = true;
    }
    if (is_found || all.empty()) continue;
    const auto near = std::ranges::find_if(
        all, [&](size_t site) { return name_of_site(site).find(pattern) != std::string::npos; });
    fail(Code::invalid_option,
         "no layer with weights is named '{}'. Names are as `sprat profile` shows them, such as '{}', and * "
         "stands for any text",
         printable(pattern), printable(name_of_site(near == all.end() ? all[0] : *near)));
  }
  return named;
}

bool feeds_recurrent_layer(const Network& network, Value x) {
  return std::ranges::any_of(network.readers(x), [&](Value reader) {
    return reader.is(ops::recurrent_op) ||
           (reader.is(ops::view_op) && feeds_recurrent_layer(network, reader));
  });
}

// Empty if there is none.
std::string obstacle_for(const Network& network, size_t layer, Scheme scheme, int64_t group_size) {
  const Value node = network.sites[layer];
  const Shape& shape = weights_shape(network, layer);
  if (scheme != Scheme::fixed && !node.is(ops::linear_op))
    return scheme == Scheme::int4 ? "4-bit weights are for linear layers"
                                  : "dynamic quantization is for linear layers";
  if (scheme == Scheme::int4 && feeds_recurrent_layer(network, node))
    return "it is part of a recurrent layer";
  if (scheme == Scheme::int4 && shape[1] % group_size != 0)
    return fmt::format("its {} inputs are no whole number of groups", shape[1]);
  return shape.product(1, shape.rank()) > INT32_MAX / (255 * 128) ? "its sums could overflow 32 bits" : "";
}

// In a network of convolutions, the few linear layers would only be slower for it.
std::set<size_t> weights_to_store(const Network& network, const Choice& choice,
                                  const std::set<size_t>& named) {
  const std::vector<size_t>& all = network.with_weights();
  if (choice.integers_only) return {all.begin(), all.end()};
  Choice storing = choice;
  std::set<size_t> besides_layers;
  for (const size_t site : all) {
    const Value node = network.sites[site];
    const Shape& shape = weights_shape(network, site);
    const bool recurs = node.is(ops::recurrent_op) || feeds_recurrent_layer(network, node);
    const bool is_large =
        recurs || shape.elements() >= fewest_stored_weights || choice.scheme == Scheme::int4;
    if (named.contains(site) || node.is(ops::conv_op) || !is_large || shape[1] < shortest_stored_row)
      continue;
    storing.stored.insert(site);
    if (recurs || !network.is_layer(node)) besides_layers.insert(site);
  }
  return choice.scheme != Scheme::fixed || stores_most_weights(network, storing) ? storing.stored
                                                                                 : besides_layers;
}

void drop_idle_layers(const Network& network, Choice& choice, Reasons& reasons) {
  const SiteUses uses = uses_of(network, choice);
  std::set<size_t> slower;
  for (const size_t layer : choice.layers) {
    const Value node = network.sites[layer];
    const int64_t converted = node.input(0).type().elements() + node.type().elements();
    const bool between_floats = uses[network.site_of(node.input(0))].is_quantized &&
                                (!uses[layer].coded || uses[layer].is_dequantized);
    if (between_floats && node->op->macs(*node) < least_work_per_element * converted) slower.insert(layer);
  }
  // Whoever asks for int8 gets some, and the report shows what it bought.
  if (slower == choice.layers) return;
  for (const size_t layer : slower) {
    choice.layers.erase(layer);
    reasons[layer] = "int8 would be slower: it does little work, between float operators";
  }
}

}  // namespace

bool stores_most_weights(const Network& network, const Choice& choice) {
  int64_t lead = 0;
  for (const size_t site : network.with_weights())
    lead += (choice.stored.contains(site) ? 1 : -1) * weights_shape(network, site).elements();
  return lead > 0;
}

Choice every_useful_layer(const Workbench& bench, const Network& network, Reasons& reasons) {
  const QuantizeOptions& options = bench.options;
  Choice choice = {.scheme = options.weight_bits == 4 ? Scheme::int4
                             : options.dynamic        ? Scheme::dynamic
                                                      : Scheme::fixed,
                   .format = options.format,
                   .integers_only = bench.write_options().integers_only,
                   .int8_inputs = options.int8_io};
  for (size_t i = 0; options.int8_io && !bench.has_post_processing && i < network.graph.outputs.size(); ++i) {
    if (network.site_of(network.graph.outputs[i]) != Network::no_site) choice.int8_outputs.insert(i);
  }
  const std::set<size_t> named = named_sites(network, options.keep_float);
  for (const size_t site : named) reasons[site] = "it was named";
  for (const size_t layer : network.layers) {
    if (named.contains(layer)) continue;
    const std::string obstacle = obstacle_for(network, layer, choice.scheme, options.group_size);
    if (obstacle.empty()) {
      choice.layers.insert(layer);
    } else {
      reasons[layer] = obstacle;
    }
  }
  if (choice.layers.empty() && !reasons.empty() && (!named.empty() || choice.scheme == Scheme::int4)) {
    const auto& [site, reason] = *reasons.begin();
    fail(Code::unsupported, "no layer is left to quantize. For '{}', {}",
         printable(network.graph.layer_name(network.sites[site])), reason);
  }
  if (choice.layers.empty()) {
    fail(Code::unsupported,
         "it has no float {} with fixed weights to quantize. If it is quantized already, `sprat convert` "
         "writes it in another format",
         choice.scheme == Scheme::fixed ? "convolution or linear layer" : "linear layer");
  }
  choice.stored = weights_to_store(network, choice, named);
  if (options.weights_only) {
    if (choice.stored.empty())
      fail(Code::unsupported, "none of its layers is large enough to gain from int8 weights alone");
    for (const size_t layer : std::exchange(choice.layers, {}))
      reasons[layer] = choice.stored.contains(layer) ? "no more was asked for" : "it has few weights";
  }
  if (!choice.integers_only) drop_idle_layers(network, choice, reasons);
  return choice;
}

}  // namespace sprat::quantizer

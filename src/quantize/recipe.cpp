#include "quantize/recipe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "emit/open_dimensions.h"

namespace sprat::quantizer {
namespace {

bool is_int8_layer(const Network& network, const Choice& choice, Value node) {
  return network.is_site(node) && choice.layers.contains(network.site_of(node));
}

bool is_int8_input(const Choice& choice, Value node) {
  return choice.int8_inputs && node.is(input_op) && node.dtype() == DType::float32;
}

// Its kernel gives only codes.
bool is_depthwise(Value layer) {
  return layer.is(ops::conv_op) && layer.attrs<ConvAttrs>().groups > 1 &&
         layer.attrs<ConvAttrs>().groups == layer.input(1).shape()[0] && layer.input(1).shape().back() == 1;
}

// Whether each node, by id, is computed as codes.
std::vector<bool> coded_nodes(const Network& network, const Choice& choice) {
  std::vector<bool> coded(network.graph.node_count());
  if (choice.dynamic) return coded;
  for (const Value node : network.order) {
    const std::vector<Value>& operands = network.coded_operands(node);
    coded[node->id] =
        is_int8_layer(network, choice, node) || is_int8_input(choice, node) ||
        (!operands.empty() && std::ranges::all_of(operands, [&](Value x) { return bool{coded[x->id]}; }));
  }
  // So far it says which could be.
  std::vector<bool> wanted_as_float(network.graph.node_count());
  for (size_t i = 0; i < network.graph.outputs.size(); ++i) {
    if (!choice.int8_outputs.contains(i)) wanted_as_float[network.graph.outputs[i]->id] = true;
  }
  for (const Value observed : network.graph.observed) wanted_as_float[observed->id] = true;
  for (auto node = network.order.rbegin(); node != network.order.rend(); ++node) {
    const size_t id = (*node)->id;
    const bool is_layer = is_int8_layer(network, choice, *node);
    if (wanted_as_float[id] && !(is_layer && is_depthwise(*node))) coded[id] = false;
    if (coded[id] || is_layer) continue;
    for (const Value operand : (*node)->inputs) wanted_as_float[operand->id] = true;
  }
  return coded;
}

// Each site's scale and zero point.
class Scales {
 public:
  Scales(const Network& network, const Calibration& calibration, const Choice& choice,
         const std::vector<bool>& coded)
      : dtype(choice.int8_inputs ? DType::int8 : DType::uint8), groups_(network.sites.size()) {
    std::iota(groups_.begin(), groups_.end(), size_t{0});
    for (const Value node : network.sites) {
      if (!coded[node->id] || !shares_scale(node)) continue;
      for (const Value operand : network.coded_operands(node))
        groups_[group_of(network.site_of(operand))] = group_of(network.site_of(node));
    }
    for (const auto& [site, ranges] : calibration.ranges)
      ranges_[group_of(site)].include(ranges[choice.clipping_weight]);
  }

  Quant of(size_t site) { return quant_for(ranges_.at(group_of(site)), dtype); }
  Value quantized(Value x, size_t site) {
    return ops::quantize(x, dtype, of(site), {.scaling = Scaling::divide});
  }

  Value rounded(Value x, size_t site) { return ops::dequantize(quantized(x, site)); }

  const DType dtype;  // x86 kernels, ours and others', want unsigned activations.

 private:
  size_t group_of(size_t site) {
    while (groups_[site] != site) site = groups_[site] = groups_[groups_[site]];
    return site;
  }

  std::vector<size_t> groups_;
  std::map<size_t, Range> ranges_;  // By group.
};

class Rewriter {
 public:
  Rewriter(const Network& network, const Calibration& calibration, const Choice& choice)
      : network_(network),
        calibration_(calibration),
        choice_(choice),
        coded_(coded_nodes(network, choice)),
        scales_(network, calibration, choice, coded_) {}

  void run(bool expose_codes) {
    Graph& graph = network_.graph;
    // Rewriting replaces nodes, so each one's sites are noted first.
    std::vector<size_t> output_sites;
    for (const Value output : graph.outputs) output_sites.push_back(network_.site_of(output));
    for (const Value node : network_.order) {
      for (const Value operand : node->inputs) operand_sites_[node->id].push_back(network_.site_of(operand));
    }
    for (Value& input : graph.inputs) {
      if (is_int8_input(choice_, input)) take_codes(input, expose_codes);
    }
    passes::rewrite(graph,
                    [&](Value node) { return node->id < coded_.size() ? replacement(node) : Value(); });
    for (const size_t i : choice_.int8_outputs) {
      graph.continue_layer(graph.outputs[i]);
      const Value codes = codes_of(graph.outputs[i], output_sites[i]);
      graph.outputs[i] = expose_codes ? ops::retag(codes, {}) : ops::dequantize(codes);
    }
  }

 private:
  // The old input node becomes the real values of a new one.
  void take_codes(Value& input, bool expose_codes) {
    Graph& graph = network_.graph;
    const Value reals = input;
    const size_t site = network_.site_of(input);
    graph.continue_layer(input);
    input = graph.add(input_op, {}, {expose_codes ? scales_.dtype : DType::float32, input.dims()});
    reals->inputs = {expose_codes ? ops::retag(input, scales_.of(site)) : scales_.quantized(input, site)};
    reals->op = &ops::dequantize_op;
  }

  Value codes_of(Value x, size_t site) {
    const Quant quant = scales_.of(site);
    const Value moved = x.is(ops::transpose_op) ? x.input(0) : x;
    if (moved.is(ops::dequantize_op) && moved.input(0).dtype() == scales_.dtype &&
        moved.input(0).quant() == quant)
      return moved == x ? moved.input(0) : ops::transpose(moved.input(0), x.attrs<TransposeAttrs>().order);
    Value& codes = codes_[x->id];
    return codes = codes ? codes : scales_.quantized(x, site);
  }

  Value replacement(Value node) {
    if (is_int8_layer(network_, choice_, node)) return int8_layer(node);
    if (!coded_[node->id] || !network_.is_site(node) || node.is(ops::dequantize_op)) return {};
    std::vector<Value> operands = node->inputs;
    for (size_t i = 0; i < network_.coded_operands(node).size(); ++i)
      operands[i] = ops::dequantize(codes_of(operands[i], operand_sites_[node->id][i]));
    return scales_.rounded(passes::rebuild(node, operands, node.open_type()), network_.site_of(node));
  }

  Value int8_layer(Value node) {
    Graph& graph = network_.graph;
    const size_t site = network_.site_of(node);
    const RoundedWeights& rounded = calibration_.weights.at(site);
    const auto& attrs = node.attrs<ConvAttrs>();
    const int64_t outputs = node.input(1).shape()[0];
    if (node.input(1).type().elements() != static_cast<int64_t>(rounded.codes.size()))
      throw emit::VariesWithSize();
    Layer layer = {graph.constant({DType::int8, node.input(1).shape()}, rounded.codes),
                   graph.constant({outputs}, rounded.bias), graph.constant({outputs}, rounded.scales)};
    if (choice_.dynamic)
      return ops::dynamic_linear(node.input(0), layer.weights, ops::reshape(layer.scales, {outputs, 1}),
                                 layer.bias, attrs.bounds);

    const Value x = codes_of(node.input(0), operand_sites_[node->id][0]);
    const auto apply = [&](Value input) {
      return node.is(ops::conv_op) ? ops::conv(input, layer, attrs) : ops::linear(input, layer, attrs.bounds);
    };
    if (!coded_[node->id]) {
      const Value scales = ops::reshape(std::exchange(layer.scales, {}),
                                        with_dim(filled_shape(layer.weights.rank(), 1), 0, outputs));
      layer.weights = ops::dequantize_axis(layer.weights, scales, {});
      return apply(ops::dequantize(x));
    }
    std::vector<int32_t> steps;
    for (int64_t i = 0; i < outputs; ++i)
      steps.push_back(
          static_cast<int32_t>(std::lrint(rounded.bias[i] / (double{rounded.scales[i]} * x.quant().scale))));
    layer.bias = graph.constant({outputs}, steps);
    layer.result_dtype = scales_.dtype;
    layer.result_quant = scales_.of(site);
    return ops::dequantize(apply(x));
  }

  const Network& network_;
  const Calibration& calibration_;
  const Choice& choice_;
  std::vector<bool> coded_;
  Scales scales_;
  std::map<size_t, std::vector<size_t>> operand_sites_;
  std::map<size_t, Value> codes_;
};

}  // namespace

SiteUses uses_of(const Network& network, const Choice& choice) {
  const std::vector<bool> coded = coded_nodes(network, choice);
  SiteUses uses(network.sites.size());
  for (const Value node : network.order) {
    const bool is_layer = is_int8_layer(network, choice, node);
    if (network.is_site(node)) {
      uses[network.site_of(node)].is_int8_layer = is_layer;
      uses[network.site_of(node)].coded = coded[node->id];
    }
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
    if (uses[site].is_rounded() || is_int8_input(choice, network.sites[site])) sites.insert(site);
  }
  for (const size_t i : choice.int8_outputs) sites.insert(network.site_of(network.graph.outputs[i]));
  return sites;
}

Quant quant_for(const Range& range, DType dtype) {
  constexpr float least_scale = 1e-12F;
  const float width = range.highest / 255 - range.lowest / 255;
  const float scale = width == 0 ? 1 : std::max(width, least_scale);
  return {scale,
          code_range(dtype).min + static_cast<int32_t>(std::min(std::lrint(-range.lowest / scale), 255L))};
}

void apply_recipe(Graph& graph, const Calibration& calibration, const Choice& choice, bool expose_codes) {
  const Network network(graph);
  if (network.signature() != calibration.signature) throw emit::VariesWithSize();
  equalize(network, calibration.equalization);
  Rewriter(network, calibration, choice).run(expose_codes);
}

void simulate_rounding(Graph& graph, const Calibration& calibration, const Choice& choice,
                       const Rounded& rounded) {
  const Network network(graph);
  equalize(network, calibration.equalization);
  const std::vector<bool> coded = coded_nodes(network, choice);
  Scales scales(network, calibration, choice, coded);
  for (const size_t site : rounded.weights) {
    const RoundedWeights& own = calibration.weights.at(site);
    const Value layer = network.sites[site];
    const std::span<const int8_t> codes(own.codes.as<int8_t>(), own.codes.size());
    std::vector<float> weights(codes.size());
    for (size_t row = 0, length = codes.size() / own.scales.size(); row < own.scales.size(); ++row) {
      for (size_t i = row * length; i < (row + 1) * length; ++i) weights[i] = own.scales[row] * codes[i];
    }
    layer->inputs[1] = graph.constant(layer.input(1).shape(), weights);
    layer->inputs[2] = graph.constant(layer.input(2).shape(), own.bias);
  }
  for (const Value node : network.sites) {
    if (!coded[node->id] && !is_int8_layer(network, choice, node)) continue;
    for (Value& x : node->inputs) {
      if (!rounded.tensors.contains(network.site_of(x))) continue;
      // As one row, since ONNX finds one range for the whole tensor.
      x = choice.dynamic ? ops::reshape(ops::dynamic_round(ops::reshape(x, {1, x.elements()})), x.dims())
                         : scales.rounded(x, network.site_of(x));
    }
  }
}

}  // namespace sprat::quantizer

#include "quantize/recipe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "emit/onnx/traces.h"

namespace sprat::quantizer {
namespace {

// Its result can have its operands' scale, and must, to need no rescaling.
bool shares_scale(Value node) {
  return node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) || node.is(ops::concat_op) ||
         node.is(ops::pad_op);
}

// The operands that an integer form of the node takes as codes. None if it has no such form.
std::vector<Value> coded_operands(Value node) {
  if (node.dtype() != DType::float32 || node->inputs.empty() || node.input(0).is_constant()) return {};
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

bool is_int8_layer(const Network& network, const Choice& choice, Value node) {
  return network.is_site(node) && choice.layers.contains(network.site_of(node));
}

bool is_int8_input(const Choice& choice, Value node) {
  return choice.int8_inputs && node.is(input_op) && node.dtype() == DType::float32;
}

class Rewriter {
 public:
  Rewriter(const Network& network, const Calibration& calibration, const Choice& choice)
      : network_(network),
        calibration_(calibration),
        choice_(choice),
        roles_(roles_for(network, choice)),
        dtype_(choice.int8_inputs ? DType::int8 : DType::uint8) {}

  void run(bool expose_codes) {
    if (!choice_.dynamic) share_ranges();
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
                    [&](Value node) { return node->id < roles_.coded.size() ? replacement(node) : Value(); });
    for (const size_t i : choice_.int8_outputs) {
      graph.continue_layer(graph.outputs[i]);
      const Value codes = codes_of(graph.outputs[i], output_sites[i]);
      graph.outputs[i] = expose_codes ? ops::retag(codes, {}) : ops::dequantize(codes);
    }
  }

 private:
  size_t group_of(size_t site) {
    while (groups_[site] != site) site = groups_[site] = groups_[groups_[site]];
    return site;
  }

  void share_ranges() {
    groups_.resize(network_.sites.size());
    std::iota(groups_.begin(), groups_.end(), size_t{0});
    for (const Value node : network_.sites) {
      if (!roles_.coded[node->id] || !shares_scale(node)) continue;
      for (const Value operand : coded_operands(node))
        groups_[group_of(network_.site_of(operand))] = group_of(network_.site_of(node));
    }
    for (const auto& [site, ranges] : calibration_.ranges)
      ranges_[group_of(site)].include(ranges[choice_.clipping_weight]);
  }

  Quant quant_of(size_t site) { return quant_for(ranges_.at(group_of(site)), dtype_); }

  // The old input node becomes the real values of a new one.
  void take_codes(Value& input, bool expose_codes) {
    Graph& graph = network_.graph;
    const Value reals = input;
    const Quant quant = quant_of(network_.site_of(input));
    graph.continue_layer(input);
    input = graph.add(input_op, {}, {expose_codes ? dtype_ : DType::float32, input.shape()});
    reals->inputs = {expose_codes ? ops::retag(input, quant) : quantized(input, quant)};
    reals->op = &ops::dequantize_op;
  }

  Value quantized(Value x, const Quant& quant) const {
    return ops::quantize(x, dtype_, quant, {.scaling = Scaling::divide});
  }

  Value codes_of(Value x, size_t site) {
    const Quant quant = quant_of(site);
    const Value moved = x.is(ops::transpose_op) ? x.input(0) : x;
    if (moved.is(ops::dequantize_op) && moved.input(0).dtype() == dtype_ && moved.input(0).quant() == quant)
      return moved == x ? moved.input(0) : ops::transpose(moved.input(0), x.attrs<TransposeAttrs>().order);
    Value& codes = codes_[x->id];
    return codes = codes ? codes : quantized(x, quant);
  }

  Value replacement(Value node) {
    if (is_int8_layer(network_, choice_, node)) return int8_layer(node);
    if (!roles_.coded[node->id] || !network_.is_site(node) || node.is(ops::dequantize_op)) return {};
    std::vector<Value> operands = node->inputs;
    for (size_t i = 0; i < coded_operands(node).size(); ++i)
      operands[i] = ops::dequantize(codes_of(operands[i], operand_sites_[node->id][i]));
    return ops::dequantize(
        quantized(passes::rebuild(node, operands, node.type()), quant_of(network_.site_of(node))));
  }

  Value int8_layer(Value node) {
    Graph& graph = network_.graph;
    const size_t site = network_.site_of(node);
    const RoundedWeights& rounded = calibration_.weights.at(site);
    const auto& attrs = node.attrs<ConvAttrs>();
    const int64_t outputs = node.shape().back();
    if (node.input(1).type().elements() != static_cast<int64_t>(rounded.codes.size()))
      throw emit::VariesWithSize{graph.layer_name(node)};
    Layer layer = {graph.constant({DType::int8, node.input(1).shape()}, rounded.codes),
                   graph.constant({outputs}, rounded.bias), graph.constant({outputs}, rounded.scales)};
    if (choice_.dynamic)
      return ops::dynamic_linear(node.input(0), layer.weights, ops::reshape(layer.scales, {outputs, 1}),
                                 layer.bias, attrs.bounds);

    const Value x = codes_of(node.input(0), operand_sites_[node->id][0]);
    const auto apply = [&](Value input) {
      return node.is(ops::conv_op) ? ops::conv(input, layer, attrs) : ops::linear(input, layer, attrs.bounds);
    };
    if (!roles_.coded[node->id] && !choice_.rounded_results.contains(site)) {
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
    layer.result_dtype = dtype_;
    layer.result_quant = quant_of(site);
    return ops::dequantize(apply(x));
  }

  const Network& network_;
  const Calibration& calibration_;
  const Choice& choice_;
  Roles roles_;
  DType dtype_;  // x86 kernels, ours and others', want unsigned activations.
  std::vector<size_t> groups_;
  std::map<size_t, Range> ranges_;  // By group.
  std::map<size_t, std::vector<size_t>> operand_sites_;
  std::map<size_t, Value> codes_;
};

}  // namespace

Roles roles_for(const Network& network, const Choice& choice) {
  Roles roles = {std::vector<bool>(network.graph.node_count()),
                 std::vector<bool>(network.graph.node_count())};
  if (choice.dynamic) return roles;
  for (const Value node : network.order) {
    if (node.is_constant()) continue;
    const std::vector<Value> operands = coded_operands(node);
    roles.from_codes[node->id] = is_int8_layer(network, choice, node) || is_int8_input(choice, node) ||
                                 (!operands.empty() && std::ranges::all_of(operands, [&](Value x) {
                                   return bool{roles.from_codes[x->id]};
                                 }));
  }
  std::vector<bool> wanted_as_float(network.graph.node_count());
  for (size_t i = 0; i < network.graph.outputs.size(); ++i) {
    if (!choice.int8_outputs.contains(i)) wanted_as_float[network.graph.outputs[i]->id] = true;
  }
  for (auto node = network.order.rbegin(); node != network.order.rend(); ++node) {
    const size_t id = (*node)->id;
    roles.coded[id] = roles.from_codes[id] && !wanted_as_float[id];
    if (roles.coded[id] || is_int8_layer(network, choice, *node)) continue;
    for (const Value operand : (*node)->inputs) wanted_as_float[operand->id] = true;
  }
  return roles;
}

// Fewer int8 layers never make more tensors codes.
std::set<size_t> sites_needing_ranges(const Network& network, const Choice& choice) {
  const Roles roles = roles_for(network, choice);
  std::set<size_t> sites;
  for (const Value node : network.sites) {
    if (roles.coded[node->id] || is_int8_input(choice, node)) sites.insert(network.site_of(node));
    if (!roles.coded[node->id] && !is_int8_layer(network, choice, node)) continue;
    for (const Value operand : node->inputs) sites.insert(network.site_of(operand));
  }
  for (const size_t i : choice.int8_outputs) sites.insert(network.site_of(network.graph.outputs[i]));
  sites.erase(Network::no_site);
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
  if (network.signature() != calibration.signature) throw emit::VariesWithSize{"the model"};
  equalize(network, calibration.equalization);
  Rewriter(network, calibration, choice).run(expose_codes);
}

}  // namespace sprat::quantizer

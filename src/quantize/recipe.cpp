#include "quantize/recipe.h"

#include <algorithm>
#include <cmath>

#include "emit/open_dimensions.h"
#include "quantize/scales.h"

namespace sprat::quantizer {
namespace {

// The constants of a node with rounded weights.
struct CodedOperands {
  CodedOperands(Value node, const RoundedWeights& rounded, std::span<const float> bias_errors = {}) {
    Graph& graph = node.graph();
    const Shape& shape = node.input(weights_position(node)).shape();
    const TensorType type = {rounded.dtype, shape};
    if (type.bytes() != rounded.codes.size()) throw emit::VariesWithSize();
    codes = graph.constant(type, rounded.codes);
    const int64_t rows = std::min(shape[0], std::ssize(rounded.scales) + int64_t{0});
    scales = graph.constant({rows, std::ssize(rounded.scales) / rows}, rounded.scales);
    std::vector<float> corrected = rounded.bias;
    for (size_t i = 0; i < bias_errors.size(); ++i) corrected[i] -= bias_errors[i];
    if (passes::is_layer(node)) bias = corrected.empty() ? node.input(2) : graph.constant({rows}, corrected);
  }

  Value real_weights() const {
    return ops::dequantize_axis(
        codes, ops::reshape(scales, with_dim(filled_shape(codes.rank(), 1), 0, scales.shape()[0])), {});
  }

  // In place of the node's own, for it to go on computing in floats.
  std::vector<Value> in_place_of(Value node, Value weights) const {
    std::vector<Value> operands = node->inputs;
    operands[weights_position(node)] = weights;
    if (bias) operands[2] = bias;
    return operands;
  }

  Value codes;
  Value scales;  // [outputs or 1, groups].
  Value bias;    // Of a layer.
};

// Only the rows that are picked become floats.
Value coded_table(Value node, const RoundedWeights& rounded) {
  const CodedOperands table(node, rounded);
  const auto pick = [&](Value from) { return ops::gather(from, node.input(1), node.attrs<IndexAttrs>()); };
  if (rounded.scales.size() == 1)
    return ops::dequantize(pick(ops::retag(table.codes, {rounded.scales[0], 0})));
  return ops::binary(Binary::multiply, ops::cast(pick(table.codes), DType::float32), pick(table.scales));
}

Value int4_layer(Value node, const RoundedWeights& rounded, Format format) {
  const CodedOperands layer(node, rounded);
  const Bounds& bounds = node.attrs<ConvAttrs>().bounds;
  // The scales were chosen to fit.
  const Value scales = ops::cast(ops::cast(layer.scales, DType::bfloat16), DType::float32);
  if (format != Format::onnx)
    return ops::dynamic_linear(node.input(0), layer.codes, scales, layer.bias, bounds);
  return ops::clamp(ops::nibble_linear(node.input(0), layer.codes, scales, {}, layer.bias, true), bounds);
}

class Rewriter {
 public:
  Rewriter(const Network& network, const Calibration& calibration, const Choice& choice)
      : network_(network),
        calibration_(calibration),
        choice_(choice),
        coded_(coded_nodes(network, choice)),
        scales_(network, calibration, choice, coded_),
        wide_scales_(network, calibration, choice, coded_, true) {}

  void run(bool expose_codes) {
    Graph& graph = network_.graph;
    // Rewriting replaces nodes, so each one's sites are noted first.
    std::vector<size_t> output_sites;
    for (const Value output : graph.outputs) output_sites.push_back(network_.site_of(output));
    for (const Value node : network_.order) {
      for (const Value operand : node->inputs) operand_sites_[node->id].push_back(network_.site_of(operand));
    }
    for (Value& input : graph.inputs) {
      if (choice_.takes_codes_for(input)) take_codes(input, expose_codes);
    }
    passes::rewrite(graph,
                    [&](Value node) { return node->id < coded_.size() ? replacement(node) : Value(); });
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      Value& output = graph.outputs[i];
      const bool is_int8 = choice_.int8_outputs.contains(i);
      if (!is_int8 && !(choice_.integers_only && output.is(ops::dequantize_op))) continue;
      graph.continue_layer(output);
      const Value codes = is_int8 ? codes_of(output, output_sites[i]) : output.input(0);
      output = expose_codes ? ops::retag(codes, {}) : ops::dequantize(codes);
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

  std::span<const float> bias_errors_of(size_t site) const {
    if (!choice_.bias_errors || !choice_.bias_errors->contains(site)) return {};
    return choice_.bias_errors->at(site);
  }

  Value replacement(Value node) {
    if (node.is(ops::dequantize_op)) return {};
    if (!network_.is_site(node)) return choice_.integers_only ? moved_as_codes(node) : Value();
    const size_t site = network_.site_of(node);
    if (choice_.layers.contains(site)) return quantized_layer(node, site);
    if (choice_.stored.contains(site) && node.is(ops::gather_op))
      return coded_table(node, calibration_.weights.at(site));
    std::vector<Value> operands = node->inputs;
    if (choice_.stored.contains(site)) {
      const CodedOperands coded(node, calibration_.weights.at(site), bias_errors_of(site));
      operands = coded.in_place_of(node, coded.real_weights());
    } else if (!coded_[node->id] && !choice_.integers_only) {
      return {};
    }
    for (size_t i = 0; coded_[node->id] && i < operands.size(); ++i) {
      const size_t own = operand_sites_[node->id][i];
      if (own != Network::no_site) operands[i] = ops::dequantize(codes_of(operands[i], own));
    }
    const Value result = passes::rebuild(node, operands, node.open_type());
    if (coded_[node->id]) return scales_.rounded(result, site);
    return choice_.integers_only ? wide_scales_.rounded(result, site) : result;
  }

  static Value moved_as_codes(Value node) {
    if (!passes::only_moves_elements(node) || !node.input(0).is(ops::dequantize_op)) return {};
    const Value codes = node.input(0).input(0);
    return ops::dequantize(
        passes::rebuild(node, passes::with_first(node, codes), codes.open_type().with_shape(node.dims())));
  }

  Value quantized_layer(Value node, size_t site) {
    if (choice_.scheme == Scheme::int4)
      return int4_layer(node, calibration_.int4_weights.at(site), choice_.format);
    const RoundedWeights& rounded = calibration_.weights.at(site);
    const CodedOperands coded(node, rounded, bias_errors_of(site));
    const auto& attrs = node.attrs<ConvAttrs>();
    if (choice_.scheme == Scheme::dynamic)
      return ops::dynamic_linear(node.input(0), coded.codes, coded.scales, coded.bias, attrs.bounds);

    const Value x = codes_of(node.input(0), operand_sites_[node->id][0]);
    const auto apply = [&](Value input, const Layer& layer) {
      return node.is(ops::conv_op) ? ops::conv(input, layer, attrs) : ops::linear(input, layer, attrs.bounds);
    };
    if (!coded_[node->id]) return apply(ops::dequantize(x), {coded.real_weights(), coded.bias});
    const Bytes bias = evaluate(coded.bias);
    std::vector<int32_t> steps;
    for (const float real : bias.as<float>())
      steps.push_back(static_cast<int32_t>(std::lrint(
          std::clamp(real / (double{rounded.scales[steps.size()]} * x.quant().scale), -0x1p23, 0x1p23))));
    const Shape outputs = {std::ssize(steps)};
    return ops::dequantize(apply(x, {coded.codes, network_.graph.constant(outputs, steps),
                                     ops::reshape(coded.scales, outputs), scales_.dtype, scales_.of(site)}));
  }

  const Network& network_;
  const Calibration& calibration_;
  const Choice& choice_;
  std::vector<bool> coded_;
  Scales scales_;
  Scales wide_scales_;
  std::map<size_t, std::vector<size_t>> operand_sites_;
  std::map<size_t, Value> codes_;
};

}  // namespace

void apply_recipe(Graph& graph, const Calibration& calibration, const Choice& choice, bool expose_codes) {
  const Network network(graph);
  if (network.signature() != calibration.signature) throw emit::VariesWithSize();
  equalize(network, calibration.equalization);
  Rewriter(network, calibration, choice).run(expose_codes);
}

std::vector<Value> with_rounded_weights(Value node, const RoundedWeights& rounded, Value x) {
  const Shape& shape = node.input(weights_position(node)).shape();
  std::vector<Value> operands =
      CodedOperands(node, rounded)
          .in_place_of(node, node.graph().constant(shape, rounded.reals(shape.elements())));
  if (x) operands[0] = x;
  return operands;
}

void simulate_rounding(Graph& graph, const Calibration& calibration, const Choice& choice,
                       const Rounded& rounded) {
  const Network network(graph);
  equalize(network, calibration.equalization);
  const std::vector<bool> coded = coded_nodes(network, choice);
  Scales scales(network, calibration, choice, coded);
  for (const size_t site : rounded.weights) {
    const bool is_int4 = choice.scheme == Scheme::int4 && choice.layers.contains(site);
    const RoundedWeights& own = (is_int4 ? calibration.int4_weights : calibration.weights).at(site);
    network.sites[site]->inputs = with_rounded_weights(network.sites[site], own);
  }
  for (const Value node : network.sites) {
    if (!coded[node->id] && !choice.has_layer(network, node)) continue;
    for (Value& x : node->inputs) {
      if (!rounded.tensors.contains(network.site_of(x))) continue;
      if (choice.scheme == Scheme::fixed) {
        x = scales.rounded(x, network.site_of(x));
      } else if (choice.format == Format::onnx) {  // It finds one range for the whole tensor.
        x = ops::reshape(ops::dynamic_round(ops::reshape(x, {1, x.elements()})), x.dims());
      } else {
        x = ops::dynamic_round(x);
      }
    }
  }
}

}  // namespace sprat::quantizer

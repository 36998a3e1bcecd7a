#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/graph_facts.h"
#include "measure/text.h"
#include "sprat/measure/closeness.h"

namespace sprat::measure {
namespace {

// Values that span this many codes or fewer have kept about three bits.
constexpr float few_codes = 8;
constexpr double starved_channel_share = 0.10;

bool is_from_executorch(const Subject& subject) {
  return origin_of(subject.model().info()) == Origin::executorch;
}

std::vector<Tensor> observe_as_floats(Subject& subject, std::span<const Tensor> inputs,
                                      const std::vector<int>& nodes) {
  if (nodes.empty()) return {};
  std::vector<Tensor> values = unwrap(subject.session().observe(inputs, nodes, subject.method().name));
  for (Tensor& value : values) value = unwrap(value.to(DType::float32));
  return values;
}

// The share of output channels whose weights all lie within a few codes of zero, while others use the range.
double starved_share(std::span<const float> codes, size_t channels) {
  const size_t taps = codes.size() / channels;
  size_t starved = 0;
  float widest = 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    float largest = 0;
    for (const float code : codes.subspan(channel * taps, taps)) largest = std::max(largest, std::abs(code));
    starved += largest <= few_codes / 2;
    widest = std::max(widest, largest);
  }
  return widest > 8 * few_codes ? static_cast<double>(starved) / static_cast<double>(channels) : 0;
}

std::optional<Finding> find_depthwise_scale(Subject& subject, const GraphInfo& graph,
                                            std::span<const Tensor> inputs) {
  std::vector<const NodeInfo*> layers;
  std::vector<int> weights;
  for (const NodeInfo& node : graph.nodes) {
    const Shape& shape = node.weight_shape;
    if (!has_weights(node) || node.weight_scales != 1 || shape.rank() != 4 || shape[3] != 1) continue;
    if (shape.elements() == 0 || !graph.nodes[node.inputs[1]].constant) continue;
    layers.push_back(&node);
    weights.push_back(node.inputs[1]);
  }
  const std::vector<Tensor> codes = observe_as_floats(subject, inputs, weights);
  Finding finding{.id = "depthwise_scale",
                  .kind = Finding::Kind::accuracy,
                  .title = "Depthwise channels of very different range share one scale"};
  for (size_t i = 0; i < layers.size(); ++i) {
    const double share =
        starved_share(codes[i].values<float>(), static_cast<size_t>(layers[i]->weight_shape[0]));
    if (share < starved_channel_share) continue;
    finding.layers.push_back(layers[i]->name);
    if (share <= finding.cost) continue;
    finding.cost = share;
    finding.detail = fmt::format(
        "In {}, {:.0f}% of the channels have no weight beyond {} of 127 steps, so "
        "their filters are mostly rounding error.",
        layers[i]->name, 100 * share, few_codes / 2);
  }
  if (finding.layers.empty()) return {};
  const char* fix = "Give each channel its own scale, which costs no time:";
  return with_fix(finding,
                  is_from_executorch(subject) ? Fix{fix, per_channel_quantizer} : quantize_again(fix));
}

// The concatenations of codes that reach an output with nothing computed from them.
std::vector<const NodeInfo*> joined_outputs(const GraphInfo& graph) {
  std::vector<const NodeInfo*> joins;
  for (const int output : graph.outputs) {
    const NodeInfo* node = &graph.nodes[output];
    while (moves_values(*node) || node->op == "dequantize") node = &graph.nodes[node->inputs[0]];
    if (node->op == "concat" && node->quantization) joins.push_back(node);
  }
  return joins;
}

std::optional<Finding> find_shared_output_scale(Subject& subject, const GraphInfo& graph,
                                                std::span<const Tensor> inputs) {
  for (const NodeInfo* join : joined_outputs(graph)) {
    std::vector<int> parts = join->inputs;
    std::erase_if(parts,
                  [&](int id) { return graph.nodes[id].constant || graph.nodes[id].shape.elements() < 2; });
    float narrowest = 256, widest = 0;
    for (const Tensor& part : observe_as_floats(subject, inputs, parts)) {
      const std::span<const float> codes = part.values<float>();
      const auto [low, high] = std::minmax_element(codes.begin(), codes.end());
      narrowest = std::min(narrowest, *high - *low + 1);
      widest = std::max(widest, *high - *low + 1);
    }
    if (narrowest > few_codes || widest < 8 * few_codes) continue;
    const Finding finding = {
        .id = "shared_output_scale",
        .kind = Finding::Kind::accuracy,
        .title = "Outputs of very different range, such as boxes and scores, share one scale",
        .detail = fmt::format("{} joins its parts in steps of {:.3g}. One part spans {} of the 256 codes and "
                              "another only {}, so its values are lost to rounding.",
                              join->name, join->quantization->scale, widest, narrowest),
        .layers = {join->name},
        .cost = 1 - narrowest / widest};
    if (!is_from_executorch(subject)) {
      return with_fix(
          finding,
          {"Make the parts outputs of their own, or leave the last concatenation in float, so that each "
           "gets its own scale. Then quantize again."});
    }
    return with_fix(
        finding,
        {"Return the parts from forward() as outputs of their own, in place of torch.cat, so that each "
         "gets its own scale:",
         "return boxes, scores"});
  }
  return {};
}

}  // namespace

std::vector<Finding> find_scale_faults(Subject& subject, const GraphInfo& optimized,
                                       std::span<const Tensor> inputs) {
  std::vector<Finding> findings;
  for (const auto& finding : {find_depthwise_scale(subject, optimized, inputs),
                              find_shared_output_scale(subject, optimized, inputs)}) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace sprat::measure

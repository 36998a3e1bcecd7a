#include "quantize/bias_correction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantize/post_processing.h"
#include "quantize/scales.h"

namespace sprat::quantizer {
namespace {

class Twins {
 public:
  Twins(const Network& network, const Calibration& calibration, const Choice& choice)
      : network_(network),
        calibration_(calibration),
        choice_(choice),
        coded_(coded_nodes(network, choice)),
        scales_(network, calibration, choice, coded_) {
    for (const Value node : network.order) {
      if (network.site_of(node) != Network::no_site && !node.is(input_op)) add(node);
    }
  }

  std::map<size_t, Value> errors;  // By layer.

 private:
  struct Pair {
    Value exact;
    Value rough;
    Value rounded = {};
  };

  Pair& pair_of(Value x) { return pairs_.try_emplace(x->id, Pair{x, x}).first->second; }

  void add(Value node) {
    const size_t site = network_.site_of(node);
    const bool takes_codes = coded_[node->id] || choice_.has_layer(network_, node);
    std::vector<Value> exact;
    std::vector<Value> rough;
    network_.graph.continue_layer(node);
    for (const Value x : node->inputs) {
      Pair& pair = pair_of(x);
      const bool is_rounded = network_.is_site(node) && network_.site_of(x) != Network::no_site &&
                              (takes_codes || coded_[x->id] || choice_.takes_codes_for(x));
      if (is_rounded && !pair.rounded) pair.rounded = scales_.rounded(pair.rough, network_.site_of(x));
      exact.push_back(pair.exact);
      rough.push_back(is_rounded ? pair.rounded : pair.rough);
    }
    if (!network_.is_layer(node) || (!choice_.layers.contains(site) && !choice_.stored.contains(site))) {
      pairs_[node->id] = {passes::rebuild(node, exact, node.open_type()),
                          passes::rebuild(node, rough, node.open_type())};
      return;
    }
    ConvAttrs attrs = node.attrs<ConvAttrs>();
    const Bounds bounds = std::exchange(attrs.bounds, {});
    const Value wanted = network_.graph.add(*node->op, exact, node.open_type(), attrs);
    const Value found =
        network_.graph.add(*node->op, with_rounded_weights(node, calibration_.weights.at(site), rough[0]),
                           node.open_type(), attrs);
    Value error = ops::binary(Binary::subtract, found, wanted);
    if (node.rank() > 1) error = ops::reduce(Reduce::mean, error, 0, node.rank() - 1);
    errors[site] = error;
    pairs_[node->id] = {ops::clamp(wanted, bounds), ops::binary(Binary::subtract, found, error, bounds)};
  }

  const Network& network_;
  const Calibration& calibration_;
  const Choice& choice_;
  std::vector<bool> coded_;
  Scales scales_;
  std::map<size_t, Pair> pairs_;  // By id.
};

// Without the outer eighths, so that a wild sample does not move it.
float trimmed_mean(std::vector<float> values) {
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  const std::span kept = std::span(values).subspan(values.size() / 8, values.size() - values.size() / 8 * 2);
  return kept.empty() ? 0 : std::accumulate(kept.begin(), kept.end(), 0.0F) / static_cast<float>(kept.size());
}

}  // namespace

BiasErrors measure_bias_errors(Workbench& bench, const Network& network, const Calibration& calibration,
                               const Choice& choice, const SampleSet& samples) {
  // The error of so few is mostly their own.
  constexpr size_t fewest_for_a_mean = 8;
  if (!network.graph.observations.empty() || choice.layers.empty() || samples.size() < fewest_for_a_mean)
    return {};
  std::vector<size_t> layers;
  const Runner runner = bench.variant([&](Graph& graph) {
    cut_post_processing(graph);
    const Network own(graph);
    equalize(own, calibration.equalization);
    const Twins twins(own, calibration, choice);
    layers.clear();
    graph.outputs.clear();
    for (const auto& [layer, error] : twins.errors) {
      layers.push_back(layer);
      graph.outputs.push_back(error);
    }
  });
  std::vector<std::vector<float>> seen;  // By layer, and then by sample and output.
  for (size_t position = 0; position < samples.size(); ++position) {
    bench.samples.report("correcting biases", position, samples.size());
    const std::span<const Tensor> errors = runner(bench.samples.read(samples, position));
    seen.resize(errors.size());
    for (size_t i = 0; i < errors.size(); ++i)
      std::ranges::copy(errors[i].values<const float>(), std::back_inserter(seen[i]));
  }
  BiasErrors means;
  for (size_t i = 0; i < layers.size(); ++i) {
    const size_t outputs = seen[i].size() / samples.size();
    for (size_t output = 0; output < outputs; ++output) {
      std::vector<float> own;
      for (size_t at = output; at < seen[i].size(); at += outputs) own.push_back(seen[i][at]);
      means[layers[i]].push_back(trimmed_mean(std::move(own)));
    }
  }
  return means;
}

}  // namespace sprat::quantizer

#include "measure/layer_watch.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "measure/graph_facts.h"

namespace sprat::measure {
namespace {

// Below this, the error is over a quarter of the signal's size.
constexpr double collapse_db = 12;

// Node ids belong to one graph. Most other sizes keep it, but other branches have another.
bool keeps_its_plan(const Contender& model, std::span<const Tensor> inputs) {
  model.subject.session().reset_state();
  const GraphInfo graph = unwrap(model.subject.describe(inputs)).optimized;
  return std::ranges::equal(graph.nodes, model.graph.nodes, [](const NodeInfo& x, const NodeInfo& y) {
    return x.name == y.name && x.op == y.op && x.weight_shape == y.weight_shape && x.inputs == y.inputs;
  });
}

// A difference that later layers do not show has been undone. If a factor for each channel explains it, it
// was no error. Where the values are too few to tell, a low figure is left out.
void rate_layer(LayerPair& layer, double plain_db, std::optional<double> rescaled_db, double best_later_db) {
  constexpr double margin_db = 3, sound_db = 20;
  const bool undone = best_later_db > plain_db + margin_db;
  layer.rescaled = undone && rescaled_db > plain_db + margin_db;
  if (undone && !rescaled_db && plain_db < sound_db) return;
  layer.snr_db = layer.rescaled ? *rescaled_db : plain_db;
}

Tensor reals_of(const Tensor& values, const NodeInfo& node) {
  const Tensor reals = unwrap(real_values(values, node.quantization));
  return reals.dtype() == DType::float32 ? reals : unwrap(reals.to(DType::float32));
}

}  // namespace

LayerWatch::LayerWatch(const Contender& reference, const Contender& candidate, std::vector<LayerPair>& layers)
    : reference_(reference), candidate_(candidate) {
  const auto reference_readers = readers_of(reference.graph), candidate_readers = readers_of(candidate.graph);
  for (LayerPair& layer : layers) {
    if (!layer.a || !layer.b || layer.op == "input" || layer.op == "sizes" || layer.op == "iota") continue;
    const int first = (layer.*reference.side)->node, second = (layer.*candidate.side)->node;
    if (probes_.empty()) {
      const Nodes inputs = {reference.graph.nodes[first].inputs[0], candidate.graph.nodes[second].inputs[0]};
      probes_.push_back({inputs, inputs});
    }
    probes_.push_back({{first, second},
                       {after_activation(reference.graph, reference_readers, first),
                        after_activation(candidate.graph, candidate_readers, second)},
                       &layer});
  }
}

// Two tensors for each probe.
std::vector<Tensor> LayerWatch::observe(const Contender& model, std::span<const Tensor> inputs,
                                        int Nodes::* node) const {
  std::vector<int> nodes;
  for (const Probe& probe : probes_) nodes.insert(nodes.end(), {probe.raw.*node, probe.activated.*node});
  model.subject.session().reset_state();
  return unwrap(model.subject.session().observe(inputs, nodes, model.subject.method().name));
}

void LayerWatch::add(std::span<const Tensor> reference_inputs, std::span<const Tensor> candidate_inputs) {
  if (probes_.empty() || !keeps_its_plan(reference_, reference_inputs) ||
      !keeps_its_plan(candidate_, candidate_inputs))
    return;
  const std::vector<Tensor> wanted = observe(reference_, reference_inputs, &Nodes::reference);
  const std::vector<Tensor> got = observe(candidate_, candidate_inputs, &Nodes::candidate);
  for (size_t i = 0; i < probes_.size(); ++i) {
    Probe& probe = probes_[i];
    // Sizes that come from data may differ between the models.
    if (wanted[2 * i + 1].elements() != got[2 * i + 1].elements() ||
        wanted[2 * i].elements() != got[2 * i].elements())
      continue;
    probe.watched = true;
    const NodeInfo& raw = candidate_.graph.nodes[probe.raw.candidate];
    const NodeInfo& activated = candidate_.graph.nodes[probe.activated.candidate];
    const Tensor truth = reals_of(wanted[2 * i + 1], reference_.graph.nodes[probe.activated.reference]);
    const Tensor actual = reals_of(got[2 * i + 1], activated);
    const ValuePair result = {truth.values<float>(), actual.values<float>()};
    if (const Result<void> added = probe.closeness.add(truth, actual); !added) throw Failure(added.error());
    const int64_t channels = truth.shape().rank() > 0 ? truth.shape().back() : 1;
    probe.rescaling.add(result.truth, result.actual, static_cast<size_t>(channels));
    if (activated.quantization) probe.activated_clipping.add(result, *activated.quantization, result);
    if (raw.quantization && &raw != &activated) {
      const Tensor raw_truth = reals_of(wanted[2 * i], reference_.graph.nodes[probe.raw.reference]);
      const Tensor raw_actual = reals_of(got[2 * i], raw);
      probe.raw_clipping.add({raw_truth.values<float>(), raw_actual.values<float>()}, *raw.quantization,
                             result);
    }
    if (probe.layer != nullptr) continue;
    for (const float value : result.truth) {
      lowest_input_ = std::min(lowest_input_, value);
      highest_input_ = std::max(highest_input_, value);
    }
  }
}

const LayerPair* LayerWatch::rate_layers(double output_db) {
  const LayerPair* collapse = nullptr;
  double best_later_db = output_db;
  for (auto probe = probes_.rbegin(); probe != probes_.rend() && probe->layer; ++probe) {
    if (!probe->watched) continue;
    rate_layer(*probe->layer, probe->closeness.snr_db(), probe->rescaling.snr_db(), best_later_db);
    best_later_db = std::max(best_later_db, probe->closeness.snr_db());
    if (output_db < collapse_db && probe->layer->snr_db.value_or(HUGE_VAL) < collapse_db)
      collapse = probe->layer;
  }
  return collapse;
}

// Noise, or inputs that are scaled otherwise, would have given the input's codes other ends.
bool LayerWatch::input_range_fits() const {
  if (probes_.empty() || probes_[0].layer != nullptr) return false;
  const std::optional<Quantization>& codes = candidate_.graph.nodes[probes_[0].raw.candidate].quantization;
  if (!codes) return false;
  const auto is_near = [&](int64_t code, float value) {
    return std::abs(static_cast<float>(code - codes->zero_point) * codes->scale - value) <=
           (highest_input_ - lowest_input_) / 10;
  };
  return is_near(codes->quant_min, lowest_input_) && is_near(codes->quant_max, highest_input_);
}

std::optional<Finding> LayerWatch::clipping() const {
  std::vector<Clipping> clippings;
  for (const Probe& probe : probes_) {
    // The reference's values say nothing about the range of rescaled ones.
    if (probe.layer && probe.layer->rescaled) continue;
    clippings.push_back(probe.raw_clipping.share() > probe.activated_clipping.share()
                            ? probe.raw_clipping
                            : probe.activated_clipping);
    clippings.back().layer = probe.layer ? (probe.layer->*candidate_.side)->name : "input";
  }
  return find_clipping(clippings, {origin_of(candidate_.subject.model().info()), input_range_fits()});
}

}  // namespace sprat::measure

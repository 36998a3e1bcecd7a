#include "measure/accuracy.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "measure/findings.h"
#include "measure/graph_facts.h"
#include "measure/rescaling.h"

namespace sprat::measure {
namespace {

// Watching every layer is slow, and a few samples already hold millions of values.
constexpr size_t samples_for_layers = 8;
// Below this, the error is over a quarter of the signal's size.
constexpr double collapse_db = 12;
constexpr double sound_db = 20;

// Two nodes that should hold the same values.
struct Probe {
  int reference = 0;
  int candidate = 0;
  LayerPair* layer = nullptr;  // Null for the conversion of an input.
  Closeness closeness;
  Rescaling rescaling;
  Clipping clipping;
};

// The node that holds a layer's result after any ReLU. One model may have that inside the layer and the other
// behind it.
int after_clamps(const GraphInfo& graph, const std::vector<std::vector<int>>& readers, int node) {
  while (readers[node].size() == 1 && operation_name(graph.nodes[readers[node][0]]) == "clamp") {
    node = readers[node][0];
  }
  return node;
}

std::vector<Probe> probes_for(const Contender& reference, const Contender& candidate,
                              std::vector<LayerPair>& layers) {
  const auto reference_readers = readers_of(reference.graph), candidate_readers = readers_of(candidate.graph);
  std::vector<Probe> probes;
  for (LayerPair& layer : layers) {
    if (!layer.a || !layer.b || layer.op == "input") continue;
    const int first = (layer.*reference.side)->node, second = (layer.*candidate.side)->node;
    if (probes.empty()) {
      probes.push_back({reference.graph.nodes[first].inputs[0], candidate.graph.nodes[second].inputs[0]});
    }
    probes.push_back({after_clamps(reference.graph, reference_readers, first),
                      after_clamps(candidate.graph, candidate_readers, second), &layer});
  }
  std::erase_if(probes, [&](const Probe& probe) {
    return reference.graph.nodes[probe.reference].shape.elements() !=
           candidate.graph.nodes[probe.candidate].shape.elements();
  });
  return probes;
}

std::vector<Tensor> observe(const Contender& model, std::span<const Tensor> inputs,
                            const std::vector<Probe>& probes, int Probe::* node) {
  std::vector<int> nodes;
  for (const Probe& probe : probes) nodes.push_back(probe.*node);
  model.subject.session().reset_state();
  return unwrap(model.subject.session().observe(inputs, nodes, model.subject.method().name));
}

// Node ids belong to one plan, and other shapes, or other branches, have another.
bool keeps_its_plan(const Contender& model, std::span<const Tensor> inputs) {
  model.subject.session().reset_state();
  const GraphInfo graph = unwrap(model.subject.describe(inputs)).optimized;
  return std::ranges::equal(graph.nodes, model.graph.nodes, [](const NodeInfo& x, const NodeInfo& y) {
    return x.name == y.name && x.shape == y.shape && x.inputs == y.inputs;
  });
}

std::vector<Tensor> real_outputs(const Contender& model, std::span<const Tensor> inputs) {
  model.subject.session().reset_state();
  const std::span<const Tensor> outputs = unwrap(model.subject.run(inputs));
  std::vector<Tensor> reals;
  for (size_t i = 0; i < outputs.size(); ++i) {
    reals.push_back(unwrap(real_values(outputs[i], model.subject.method().outputs[i].quantization)));
  }
  return reals;
}

// Rows of class scores on which two outputs name the same class.
struct Agreement {
  size_t rows = 0;
  size_t agreeing = 0;

  void add(const Tensor& reference, const Tensor& candidate) {
    const Shape& shape = reference.shape();
    if (shape.rank() == 0 || reference.dtype() != DType::float32 || candidate.dtype() != DType::float32)
      return;
    const int64_t classes = shape.rank() == 1 ? shape[0] : shape[1];
    if (classes < 2 || shape.product(2, shape.rank()) != 1) return;
    const float *first = reference.values<float>().data(), *second = candidate.values<float>().data();
    for (int64_t at = 0; at < reference.elements(); at += classes, ++rows) {
      agreeing += std::max_element(first + at, first + at + classes) - first ==
                  std::max_element(second + at, second + at + classes) - second;
    }
  }
};

// A difference that later layers do not show has been undone. If a factor for each channel explains it, it
// was no error. Where the values are too few to tell, a low figure is left out.
void rate_layer(const Probe& probe, double best_later_db) {
  constexpr double margin_db = 3;
  const double plain_db = probe.closeness.snr_db();
  const std::optional<double> rescaled_db = probe.rescaling.snr_db();
  const bool undone = best_later_db > plain_db + margin_db;
  probe.layer->rescaled = undone && rescaled_db > plain_db + margin_db;
  if (undone && !rescaled_db && plain_db < sound_db) return;
  probe.layer->snr_db = probe.layer->rescaled ? *rescaled_db : plain_db;
}

void judge_layers(const std::vector<Probe>& probes, const Contender& candidate, Comparison& comparison) {
  double output_db = HUGE_VAL;
  for (const Closeness& output : comparison.accuracy.outputs)
    output_db = std::min(output_db, output.snr_db());
  double best_later_db = output_db;
  for (auto probe = probes.rbegin(); probe != probes.rend() && probe->layer; ++probe) {
    rate_layer(*probe, best_later_db);
    best_later_db = std::max(best_later_db, probe->closeness.snr_db());
    if (output_db < collapse_db && probe->layer->snr_db.value_or(HUGE_VAL) < collapse_db)
      comparison.accuracy.collapse_layer = static_cast<size_t>(probe->layer - comparison.layers.data());
  }
  std::vector<Clipping> clippings;
  for (const Probe& probe : probes) {
    // The reference's values say nothing about the range of rescaled ones.
    if (probe.layer && probe.layer->rescaled) continue;
    clippings.push_back(probe.clipping);
    clippings.back().layer = probe.layer ? (probe.layer->*candidate.side)->name : "input";
  }
  if (auto finding = find_clipping(clippings)) {
    finding->side = candidate.label;
    comparison.findings.push_back(std::move(*finding));
  }
}

void watch_layers(const Contender& reference, std::span<const Tensor> reference_inputs,
                  const Contender& candidate, std::span<const Tensor> candidate_inputs,
                  std::vector<Probe>& probes) {
  const std::vector<Tensor> wanted = observe(reference, reference_inputs, probes, &Probe::reference);
  const std::vector<Tensor> got = observe(candidate, candidate_inputs, probes, &Probe::candidate);
  for (size_t i = 0; i < probes.size(); ++i) {
    const auto& quantization = candidate.graph.nodes[probes[i].candidate].quantization;
    const Tensor truth =
        unwrap(real_values(wanted[i], reference.graph.nodes[probes[i].reference].quantization));
    const Tensor actual = unwrap(real_values(got[i], quantization));
    if (const Result<void> added = probes[i].closeness.add(truth, actual); !added)
      throw Failure(added.error());
    const int64_t channels = truth.shape().rank() > 0 ? truth.shape().back() : 1;
    probes[i].rescaling.add(truth.values<float>(), actual.values<float>(), static_cast<size_t>(channels));
    if (quantization) probes[i].clipping.add(truth.values<float>(), *quantization);
  }
}

}  // namespace

void assess_accuracy(const Contender& reference, const Contender& candidate, const Samples& samples,
                     const Progress& progress, Comparison& comparison) {
  Accuracy& accuracy = comparison.accuracy;
  std::vector<Probe> probes;
  if (samples.count > 0) probes = probes_for(reference, candidate, comparison.layers);
  Agreement agreement;
  for (size_t index = 0; index < std::max<size_t>(samples.count, 1); ++index) {
    const auto read = [&](const Contender& model) {
      return index == 0 ? std::vector(model.first_inputs.begin(), model.first_inputs.end())
                        : unwrap(samples.read(index, model.subject));
    };
    const std::vector<Tensor> first = read(reference), second = read(candidate);
    const std::vector<Tensor> wanted = real_outputs(reference, first), got = real_outputs(candidate, second);
    if (!std::equal(wanted.begin(), wanted.end(), got.begin(), got.end(),
                    [](const Tensor& a, const Tensor& b) { return a.elements() == b.elements(); })) {
      accuracy = {};
      comparison.warnings.emplace_back("the outputs differ in number or size, so they were not compared");
      return;
    }
    accuracy.outputs.resize(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (const auto added = accuracy.outputs[i].add(wanted[i], got[i]); !added) throw Failure(added.error());
    }
    if (samples.count == 0) return;

    ++accuracy.samples;
    if (!wanted.empty()) agreement.add(wanted[0], got[0]);
    if (index < samples_for_layers && !probes.empty() && keeps_its_plan(reference, first) &&
        keeps_its_plan(candidate, second)) {
      watch_layers(reference, first, candidate, second, probes);
    }
    const double done = static_cast<double>(index + 1) / static_cast<double>(samples.count);
    if (progress && !progress("comparing outputs", done)) break;
  }
  accuracy.assessed = true;
  if (agreement.rows > 0) {
    accuracy.top1_agreement = static_cast<double>(agreement.agreeing) / static_cast<double>(agreement.rows);
  }
  judge_layers(probes, candidate, comparison);
}

}  // namespace sprat::measure

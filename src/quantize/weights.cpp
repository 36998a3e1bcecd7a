#include "quantize/weights.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/failure.h"
#include "quantize/scales.h"

namespace sprat::quantizer {
namespace {

Bytes finite_numbers(Value node, size_t operand) {
  Bytes numbers = evaluate(node.input(operand));
  int finite = 1;
  for (const float each : numbers.as<float>()) finite &= std::isfinite(each) ? 1 : 0;
  require(finite != 0, "the weights of '{}' are not all finite", printable(node.graph().layer_name(node)));
  return numbers;
}

// Equal for nodes that apply the same weights in the same way.
Fingerprint weights_key(Value node) {
  Fingerprint key = node.input(weights_position(node))->fingerprint;
  key.mix(node->attributes.data(), node->attributes.size() * sizeof(int64_t));
  return key;
}

}  // namespace

void WeightRounder::learn_from(Watch& watch, Jobs& jobs) {
  // Four bits lose so much more that longer blocks and more patches repay their time.
  const bool is_int4 = choice_.scheme == Scheme::int4;
  const int64_t block_inputs = is_int4 ? 768 : 256;
  const int64_t per_sample = ceil_div(is_int4 ? 8192 : 4096, static_cast<int64_t>(watch.samples().size()));
  Partition classes(network_.sites.size());
  std::map<size_t, size_t> first_readers;
  std::map<Fingerprint, size_t> first_users;
  std::vector<size_t> readers;  // One of each input.
  for (const size_t layer : choice_.layers) {
    const Value node = network_.sites[layer];
    const size_t first =
        node.is(ops::linear_op) ? first_readers.emplace(node.input(0)->id, layer).first->second : layer;
    if (first == layer) readers.push_back(layer);
    classes.join(layer, first);
    classes.join(layer, first_users.emplace(weights_key(node), layer).first->second);
  }
  std::map<size_t, std::vector<size_t>> inputs;  // By class.
  for (const size_t layer : readers) inputs[classes.find(layer)].push_back(layer);
  for (const auto& [root, own] : inputs) {
    const auto patches = patches_[root] =
        std::make_shared<PatchStatistics>(network_.sites[root], block_inputs);
    jobs.emplace_back([&watch, patches, layers = own, per_sample] {
      for (const size_t layer : layers)
        patches->add(watch.input_of(layer), per_sample, static_cast<uint32_t>(watch.position()));
    });
  }
  for (const size_t layer : choice_.layers) patches_[layer] = patches_.at(classes.find(layer));
  watch.layers = {readers.begin(), readers.end()};
}

float WeightRounder::least_input_scale(size_t layer, const Calibration& calibration) const {
  const auto found = calibration.ranges.find(network_.site_of(network_.sites[layer].input(0)));
  if (found == calibration.ranges.end()) return 0;
  float scale = HUGE_VALF;
  for (const Range& range : found->second.clipped)
    scale = std::min(scale, quant_for(range, DType::uint8).scale);
  return scale;
}

// The job touches neither the graph nor the maps, so several may run at once.
std::function<void()> WeightRounder::job_for(size_t site, Calibration& calibration) const {
  const Value node = network_.sites[site];
  const Bytes values = finite_numbers(node, weights_position(node));
  // A table that is read as codes has one scale.
  const bool is_whole = choice_.integers_only && node.is(ops::gather_op);
  const Weights weights = {values.as<float>(), is_whole ? 1 : node.input(weights_position(node)).shape()[0],
                           patches_.contains(site) ? patches_.at(site).get() : nullptr};
  const Bytes bias = passes::is_layer(node) ? finite_numbers(node, 2) : Bytes();
  RoundedWeights& int8 = calibration.weights[site];
  if (choice_.scheme == Scheme::fixed && passes::is_layer(node)) {
    return [&int8, values, weights, bias, scale = least_input_scale(site, calibration)] {
      int8 = round_to_int8(weights, bias.as<float>(), scale);
    };
  }
  RoundedWeights* int4 = choice_.scheme == Scheme::int4 && choice_.layers.contains(site)
                             ? &calibration.int4_weights[site]
                             : nullptr;
  return [this, &int8, int4, values, weights] {
    int8 = round_to_int8({values.as<float>(), weights.outputs});
    if (int4 != nullptr)
      *int4 = round_to_int4(weights, bench_.options.group_size, choice_.format == Format::onnx);
  };
}

void WeightRounder::round(Watch& watch, Calibration& calibration) const {
  std::set<size_t> sites = choice_.stored;
  sites.insert(choice_.layers.begin(), choice_.layers.end());
  std::map<std::pair<Fingerprint, bool>, size_t> firsts;
  std::map<size_t, size_t> twins;
  Jobs jobs;
  for (size_t done = 0; const size_t site : sites) {
    bench_.samples.report("rounding weights", done++, sites.size());
    // In a fixed scheme each layer has a bias of its own to correct.
    const size_t first =
        choice_.scheme == Scheme::fixed
            ? site
            : firsts
                  .emplace(std::pair(weights_key(network_.sites[site]), choice_.layers.contains(site)), site)
                  .first->second;
    if (first != site) {
      twins[site] = first;
      continue;
    }
    jobs.push_back(job_for(site, calibration));
    if (std::ssize(jobs) == watch.threads()) watch.in_parallel(std::exchange(jobs, {}));
  }
  watch.in_parallel(jobs);
  for (const auto& [site, first] : twins) {
    calibration.weights[site] = calibration.weights.at(first);
    if (calibration.int4_weights.contains(first))
      calibration.int4_weights[site] = calibration.int4_weights.at(first);
  }
}

}  // namespace sprat::quantizer

#include "quantize/equalize.h"

#include <algorithm>
#include <cmath>

namespace sprat::quantizer {
namespace {

constexpr double strengths[] = {0.25, 0.5, 0.75, 1};
constexpr double least_headroom = 1.5;
constexpr double most_headroom = 8;
constexpr double largest_factor = 1024;
constexpr double worthwhile_share = 0.75;

bool is_layer(const Network& network, Value node) {
  return network.is_site(node) && std::ranges::binary_search(network.layers, network.site_of(node));
}

// A bound, as of ReLU6, stays where it is. Enlarged channels stay below the tensor's peak, and so within the
// bounds only if neither is nearer to zero than the other.
bool can_enlarge(const Network& network, Value node) {
  if (node.is(ops::layer_norm_op)) return node.input(1).is_constant() && node.input(2).is_constant();
  if (!is_layer(network, node)) return false;
  const Bounds& bounds = node.attrs<ConvAttrs>().bounds;
  return bounds.max > 0 && (bounds.min == 0 || bounds.min == -bounds.max);
}

bool commutes_with_factors(Value node) {
  if (node.rank() == 0 || node.input(0).rank() == 0 || node.dims().back() != node.input(0).dims().back())
    return false;
  if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op))
    return node.attrs<PoolAttrs>().bounds.unbounded();
  return passes::under_reshape(node) != node || node.is(ops::resize_op) || node.is(ops::slice_op) ||
         passes::is_unary(node, Unary::leaky_relu);
}

// The layers that a value ends in, or none if anything else sees it.
std::vector<Value> reading_layers(const Network& network, Value source) {
  std::vector<Value> layers;
  for (std::vector<Value> pending = {source}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (network.is_output(value)) return {};
    for (const Value reader : network.readers(value)) {
      if (!is_layer(network, reader) && !commutes_with_factors(reader)) return {};
      (is_layer(network, reader) ? layers : pending).push_back(reader);
    }
  }
  return layers;
}

// For each output of a layer and each channel that it reads, the sum of squares and the peak over the taps.
struct Couplings {
  explicit Couplings(Value layer)
      : outputs(layer.shape().back()),
        depth(layer.input(1).shape().back()),
        group_outputs(outputs / layer.attrs<ConvAttrs>().groups) {
    const Bytes bytes = evaluate(layer.input(1));
    const std::span<const float> weights = bytes.as<float>();
    taps = std::ssize(weights) / outputs / depth;
    squares.resize(outputs * depth);
    peaks.resize(outputs * depth);
    for (int64_t line = 0; line < outputs * taps; ++line) {
      for (int64_t i = 0, at = line / taps * depth; i < depth; ++i, ++at) {
        const float weight = weights[line * depth + i];
        squares[at] += weight * weight;
        peaks[at] = std::max(peaks[at], std::abs(weight));
      }
    }
  }

  int64_t first_channel(int64_t output) const { return output / group_outputs * depth; }

  int64_t outputs, depth, group_outputs, taps = 0;
  std::vector<float> squares, peaks;
};

std::vector<double> variances_of(const ChannelStatistics& statistics) {
  std::vector<double> variances;
  for (size_t channel = 0; channel < statistics.peaks.size(); ++channel)
    variances.push_back(statistics.variance(channel));
  return variances;
}

// Each output's variance, were the inputs independent.
std::vector<double> output_variances(const Couplings& layer, const std::vector<double>& inputs) {
  std::vector<double> variances(layer.outputs);
  for (int64_t output = 0; output < layer.outputs; ++output) {
    for (int64_t i = 0; i < layer.depth; ++i)
      variances[output] += layer.squares[output * layer.depth + i] * inputs[layer.first_channel(output) + i];
  }
  return variances;
}

// The sum over a layer's outputs of their relative error, from rounding its input and its weights.
double rounding_error(const Couplings& layer, const std::vector<double>& variances, double step,
                      const std::vector<float>& factors) {
  const std::vector<double> signals = output_variances(layer, variances);
  double total = 0;
  for (int64_t output = 0; output < layer.outputs; ++output) {
    double squares = 0;
    double peak = 0;
    double power = 0;
    for (int64_t i = 0, channel = layer.first_channel(output); i < layer.depth; ++i, ++channel) {
      const double factor = factors[channel];
      squares += layer.squares[output * layer.depth + i] / (factor * factor);
      peak = std::max(peak, layer.peaks[output * layer.depth + i] / factor);
      power += variances[channel] * factor * factor;
    }
    const double noise =
        (step * step * squares + peak * peak / (127 * 127) * power * static_cast<double>(layer.taps)) / 12;
    if (signals[output] > 0) total += std::sqrt(std::min(noise / signals[output], 1.0));
  }
  return total;
}

// How far each channel may reach on other samples. The rarer its large values, the further they will go
// beyond the peak that was seen; and one that a ReLU has mostly silenced may still go as far as its sums
// vary.
std::vector<double> reaches(Value source, const ChannelStatistics& seen,
                            const ChannelStatistics* source_input) {
  std::vector<double> reach;
  for (size_t channel = 0; channel < seen.peaks.size(); ++channel) {
    const double peak = seen.peaks[channel];
    const double usual_peak = 4 * std::sqrt(seen.variance(channel));
    reach.push_back(peak * std::clamp(usual_peak > 0 ? peak / usual_peak : 0, least_headroom, most_headroom));
  }
  if (source_input == nullptr) return reach;
  const std::vector<double> variances = output_variances(Couplings(source), variances_of(*source_input));
  for (size_t channel = 0; channel < reach.size(); ++channel)
    reach[channel] = std::max(reach[channel], 6 * std::sqrt(variances[channel]));
  return reach;
}

std::vector<float> best_factors(const std::vector<Value>& readers, const ChannelStatistics& seen,
                                const std::vector<double>& reach) {
  const std::vector<Couplings> layers(readers.begin(), readers.end());
  const std::vector<double> variances = variances_of(seen);
  const double peak = seen.peak();
  const auto error = [&](const std::vector<float>& factors) {
    constexpr double codes_per_peak = 180;  // Between a signed tensor's and an unsigned one's.
    double total = 0;
    for (const Couplings& layer : layers)
      total += rounding_error(layer, variances, peak / codes_per_peak, factors);
    return total;
  };
  std::vector<float> best;
  double least = worthwhile_share * error(std::vector<float>(reach.size(), 1));
  for (const double strength : strengths) {
    std::vector<float> factors;
    for (const double own : reach)
      factors.push_back(
          own > 0 ? static_cast<float>(std::pow(std::clamp(peak / own, 1.0, largest_factor), strength)) : 1);
    if (const double found = error(factors); found < least) {
      least = found;
      best = std::move(factors);
    }
  }
  return best;
}

}  // namespace

Equalization choose_equalization(const Network& network, const std::map<size_t, ChannelStatistics>& inputs) {
  Equalization equalization;
  for (size_t site = 0; site < network.sites.size(); ++site) {
    const Value source = network.sites[site];
    const std::vector<Value> readers =
        can_enlarge(network, source) ? reading_layers(network, source) : std::vector<Value>();
    const auto has_statistics = [&](Value layer) { return inputs.contains(network.site_of(layer)); };
    if (readers.empty() || !std::ranges::all_of(readers, has_statistics)) continue;
    const ChannelStatistics& seen = inputs.at(network.site_of(readers[0]));
    // Readers of different parts of the tensor have seen different peaks.
    const auto sees_the_same = [&](Value layer) {
      return inputs.at(network.site_of(layer)).peaks == seen.peaks;
    };
    if (!std::ranges::all_of(readers, sees_the_same) || source.dims().back().is_open()) continue;
    const std::vector<double> reach =
        reaches(source, seen, inputs.contains(site) ? &inputs.at(site) : nullptr);
    if (std::vector<float> factors = best_factors(readers, seen, reach); !factors.empty())
      equalization[site] = std::move(factors);
  }
  return equalization;
}

void equalize(const Network& network, const Equalization& equalization) {
  for (const auto& [site, numbers] : equalization) {
    const Value source = network.sites[site];
    const Value factors = network.graph.constant({std::ssize(numbers)}, numbers);
    for (Value& parameter : std::span(source->inputs).subspan(1, 2)) {
      const Shape per_output = with_dim(filled_shape(parameter.rank(), 1), 0, std::ssize(numbers));
      parameter = ops::binary(Binary::multiply, parameter, ops::reshape(factors, per_output));
    }
    for (const Value layer : reading_layers(network, source)) {
      Value& weights = layer->inputs[1];
      const int64_t groups = layer.attrs<ConvAttrs>().groups;
      const int64_t depth = weights.shape().back();
      const Value grouped =
          ops::reshape(weights, {groups, weights.type().elements() / groups / depth, depth});
      weights = ops::reshape(ops::binary(Binary::divide, grouped, ops::reshape(factors, {groups, 1, depth})),
                             weights.shape());
    }
  }
}

}  // namespace sprat::quantizer

#include "quantize/equalize.h"

#include <algorithm>
#include <cmath>

#include "quantize/gates.h"

namespace sprat::quantizer {
namespace {

constexpr double strengths[] = {0.25, 0.5, 0.75, 1};
// This much also leaves the loudest channels room to be clipped.
constexpr double least_headroom = 2;
constexpr double most_headroom = 8;
constexpr double largest_factor = 1024;
constexpr double worthwhile_share = 0.9;
// Of a channel's peak from its mean.
constexpr double usual_deviations = 10;
// A ReLU whose mean is so small beside its deviation passes about one value in seven.
constexpr double mostly_silent = 0.3;

// For each output of a layer and each channel that it reads, the sum of squares and the peak over the taps.
struct Couplings {
  explicit Couplings(Value layer)
      : outputs(layer.input(1).shape()[0]),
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

// The sum over a layer's outputs of their relative error, from rounding its weights and what leads to its
// input. `steps` are the squared ones of each channel, before the factors.
double rounding_error(const Couplings& layer, const std::vector<double>& variances,
                      const std::vector<double>& steps, const std::vector<float>& factors) {
  const std::vector<double> signals = output_variances(layer, variances);
  double total = 0;
  for (int64_t output = 0; output < layer.outputs; ++output) {
    double squares = 0;
    double peak = 0;
    double power = 0;
    for (int64_t i = 0, channel = layer.first_channel(output); i < layer.depth; ++i, ++channel) {
      const double factor = factors[channel];
      squares += layer.squares[output * layer.depth + i] * steps[channel];
      peak = std::max(peak, layer.peaks[output * layer.depth + i] / factor);
      power += variances[channel] * factor * factor;
    }
    const double noise = (squares + peak * peak / (127 * 127) * power * static_cast<double>(layer.taps)) / 12;
    if (signals[output] > 0) total += std::sqrt(std::min(noise / signals[output], 1.0));
  }
  return total;
}

// How far each channel may reach on other samples. The rarer its large values, the further they will go
// beyond the peak that was seen.
std::vector<double> reaches(const ChannelStatistics& seen) {
  std::vector<double> reach;
  for (size_t channel = 0; channel < seen.peaks.size(); ++channel) {
    const double level = std::abs(seen.mean(channel));
    const double swing = std::max(seen.peaks[channel] - level, 0.0);
    const double usual_swing = usual_deviations * std::sqrt(seen.variance(channel));
    reach.push_back(least_headroom * level + swing * std::clamp(usual_swing > 0 ? swing / usual_swing : 0,
                                                                least_headroom, most_headroom));
  }
  return reach;
}

// One of a group's tensors.
struct Member {
  size_t site;
  Value value;
  const ChannelStatistics* seen;
  std::vector<float> given;  // The factors that it gets besides the group's.
  std::vector<double> reach;

  double peak_with(const std::vector<float>& factors) const {
    double peak = 0;
    for (size_t i = 0; i < factors.size(); ++i) peak = std::max<double>(peak, seen->peaks[i] * factors[i]);
    return peak;
  }
  // The geometric mean of its channels' peaks, of which none counts for less than a hundredth of the median.
  double usual_peak() const {
    std::vector<double> peaks;
    for (size_t i = 0; i < given.size(); ++i) {
      if (seen->peaks[i] > 0) peaks.push_back(seen->peaks[i] * given[i]);
    }
    std::ranges::sort(peaks);
    double logs = 0;
    for (const double peak : peaks) logs += std::log(std::max(peak, peaks[peaks.size() / 2] / 100));
    return std::exp(logs / static_cast<double>(std::max<size_t>(peaks.size(), 1)));
  }
  bool has_ceiling() const {
    return passes::is_layer(value) && std::isfinite(value.attrs<ConvAttrs>().bounds.max);
  }
};

Member member_at(const Network& network, size_t site, const Channels& channels, std::vector<float> given) {
  const ChannelStatistics& seen = channels.of_sites.at(site);
  Member member = {site, network.sites[site], &seen, std::move(given), reaches(seen)};
  // A channel that a ReLU has mostly silenced may still go as far as its sums vary.
  if (channels.of_inputs.contains(site) && member.value.attrs<ConvAttrs>().bounds.min == 0) {
    const std::vector<double> variances =
        output_variances(Couplings(member.value), variances_of(channels.of_inputs.at(site)));
    for (size_t i = 0; i < variances.size(); ++i) {
      if (seen.mean(i) <= mostly_silent * std::sqrt(seen.variance(i)))
        member.reach[i] = std::max(member.reach[i], 6 * std::sqrt(variances[i]));
    }
  }
  return member;
}

// For each channel, the largest factor with which it does not outgrow the loudest channel. The tensors are
// weighed against one another by their usual peaks, so that one loud channel in one of them holds back no
// other.
std::vector<double> room_in(const std::vector<Member>& members) {
  std::vector<double> reach(members[0].reach.size());
  double loudest = 0;
  for (const Member& member : members) {
    const double unit = member.usual_peak();
    loudest = std::max(loudest, member.peak_with(member.given) / unit);
    for (size_t i = 0; i < reach.size(); ++i)
      reach[i] = std::max(reach[i], member.reach[i] * member.given[i] / unit);
  }
  std::vector<double> room;
  for (size_t i = 0; i < reach.size(); ++i) {
    double own = reach[i] > 0 ? loudest / reach[i] : 1;
    for (const Member& member : members) {
      if (member.has_ceiling() && member.reach[i] > 0)
        own = std::min(own, member.seen->peak() / member.reach[i]);
    }
    room.push_back(std::clamp(own, 1.0, largest_factor));
  }
  return room;
}

std::vector<float> times(std::vector<float> factors, const std::vector<float>& others) {
  std::ranges::transform(factors, others, factors.begin(), std::multiplies());
  return factors;
}

// A mean over many pixels hides the noise before it, and its own is small beside theirs.
bool is_far_smaller(Value x, Value other) { return 16 * x->type.elements() < other->type.elements(); }

// A layer that reads a group.
struct Reader {
  Couplings couplings;
  Member own;  // Its input.

  double error(const std::vector<Member>& members, const std::vector<float>& factors, bool with_given) const {
    constexpr double codes_per_peak = 180;  // Between a signed tensor's and an unsigned one's.
    const auto factors_of = [&](const Member& member) {
      return with_given ? times(factors, member.given) : factors;
    };
    const std::vector<double> variances = variances_of(*own.seen);
    std::vector<double> steps(factors.size());
    const auto add_steps = [&](const Member& member) {
      const std::vector<float> scaled = factors_of(member);
      const double step = member.peak_with(scaled) / codes_per_peak;
      for (size_t i = 0; i < steps.size(); ++i) {
        // What shrinks a channel on its way here shrinks its noise too.
        const double variance = member.seen->variance(i);
        steps[i] +=
            step * step / (scaled[i] * scaled[i]) * (variance > variances[i] ? variances[i] / variance : 1);
      }
    };
    add_steps(own);
    for (const Member& member : members) {
      if (member.site < own.site && !is_far_smaller(own.value, member.value)) add_steps(member);
    }
    return rounding_error(couplings, variances, steps, factors_of(own));
  }
};

}  // namespace

EqualizedGroup choose_equalization(const Network& network, const ChannelGroup& group,
                                   const Channels& channels) {
  if (std::ranges::any_of(group.readers,
                          [&](size_t layer) { return channels.of_inputs.at(layer).is_empty(); }))
    return {};
  const std::vector<float> ones(channels.of_inputs.at(group.readers[0]).peaks.size(), 1);
  ScaledGroup excited = {group.excited.value_or(ScaledSites()), ones};
  if (group.excited) {
    const std::vector<double> room = room_in({member_at(network, excited.sites.sources[0], channels, ones)});
    std::ranges::transform(room, excited.factors.begin(),
                           [](double each) { return static_cast<float>(each); });
  }
  const auto given_to = [&](const std::vector<size_t>& sites, size_t site) {
    return std::ranges::count(sites, site) != 0 ? excited.factors : ones;
  };

  std::vector<Member> members;
  for (const size_t site : group.members) {
    const Value node = network.sites[site];
    if (!node.is(ops::reduce_op) || !is_far_smaller(node, node.input(0)))
      members.push_back(member_at(network, site, channels, given_to(excited.sites.members, site)));
  }
  std::vector<Reader> readers;
  double outputs = 0;
  for (const size_t layer : group.readers) {
    const Value node = network.sites[layer];
    if (shutting_level(network, node)) continue;
    const size_t input = network.site_of(node.input(0));
    readers.push_back({Couplings(node),
                       {input,
                        network.sites[input],
                        &channels.of_inputs.at(layer),
                        given_to(excited.sites.readers, layer),
                        {}}});
    outputs += static_cast<double>(readers.back().couplings.outputs);
  }
  const auto error = [&](const std::vector<float>& factors, bool with_given) {
    double total = 0;
    for (const Reader& reader : readers) total += reader.error(members, factors, with_given) / outputs;
    return total;
  };

  const std::vector<double> room = room_in(members);
  const double before = error(ones, false);
  double least = worthwhile_share * before;
  EqualizedGroup best;
  for (const double strength : strengths) {
    std::vector<float> factors;
    for (const double own : room) factors.push_back(static_cast<float>(std::pow(own, strength)));
    if (const double found = error(factors, true); found < least) {
      least = found;
      best = {{{group, std::move(factors)}}, before - found};
    }
  }
  if (group.excited && !best.parts.empty()) best.parts.push_back(std::move(excited));
  return best;
}

void equalize(const Network& network, const Equalization& equalization) {
  for (const ScaledGroup& each : equalization) {
    const Value factors = network.graph.constant({std::ssize(each.factors)}, each.factors);
    for (const size_t source : each.sites.sources) {
      for (Value& parameter : std::span(network.sites[source]->inputs).subspan(1, 2)) {
        const Shape per_output = with_dim(filled_shape(parameter.rank(), 1), 0, std::ssize(each.factors));
        parameter = ops::binary(Binary::multiply, parameter, ops::reshape(factors, per_output));
      }
    }
    for (const size_t reader : each.sites.readers) {
      const Value layer = network.sites[reader];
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

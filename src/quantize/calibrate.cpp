#include "quantize/calibrate.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "quantize/gates.h"
#include "quantize/relevance.h"
#include "quantize/states.h"
#include "quantize/weights.h"

namespace sprat::quantizer {
namespace {

// Beyond this ratio of their peaks, the smaller of two tensors with one scale would be left under 32 codes.
constexpr float most_unlike = 8;

// The sites that an output is joined from.
std::vector<size_t> joined_sites(const Network& network, Value output) {
  std::vector<size_t> parts;
  std::set<size_t> seen;
  for (std::vector<size_t> pending = {network.site_of(output)}; !pending.empty();) {
    const size_t site = pending.back();
    pending.pop_back();
    if (site == Network::no_site || !seen.insert(site).second) continue;
    if (!network.sites[site].is(ops::concat_op)) parts.push_back(site);
    for (const Value part : network.sites[site]->inputs) {
      if (network.sites[site].is(ops::concat_op)) pending.push_back(network.site_of(part));
    }
  }
  return parts;
}

// Neighbouring pixels of a photo, and samples of a sound, are alike. Those of noise are not.
class NoiseTest {
 public:
  void add(const Tensor& input) {
    const Shape& shape = input.shape();
    const std::span<const float> values = input.values<const float>();
    const bool is_image = shape.rank() == 4 && shape[2] >= 8 && (shape[1] <= 4 || shape[3] <= 4);
    constexpr int64_t shortest_sound = 4000;
    if (values.empty() || shape.rank() == 0 || (!is_image && shape.back() < shortest_sound)) return;
    const size_t distance = is_image && shape[3] <= 4 ? static_cast<size_t>(shape[3]) : 1;
    double mean = 0;
    for (const float value : values) mean += value / static_cast<double>(values.size());
    for (size_t i = distance; i < values.size(); ++i) {
      shared_ += (values[i] - mean) * (values[i - distance] - mean);
      whole_ += (values[i] - mean) * (values[i] - mean);
    }
  }

  bool looks_like_noise() const { return whole_ > 0 && std::abs(shared_) < 0.15 * whole_; }

 private:
  double shared_ = 0;
  double whole_ = 0;
};

// A mean over an image, or a product with a gate that comes from one. Each sample shows only one value of
// such a gate, so other inputs go far beyond what a few dozen have shown.
bool has_one_draw_a_sample(Value site) {
  const auto is_pooled = [](Value x, Value whole) {
    return 16 * x->type.elements() < whole->type.elements();
  };
  if (site.is(ops::reduce_op)) return is_pooled(site, site.input(0));
  return passes::is_binary(site, Binary::multiply) &&
         std::ranges::any_of(site->inputs, [&](Value x) { return is_gate(x) && is_pooled(x, site); });
}

// Only groups that int8 layers read are worth equalizing.
std::vector<ChannelGroup> watch_groups(Watch& watch, const Network& network, const Choice& choice,
                                       bool may_split_gates) {
  std::vector<ChannelGroup> groups = channel_groups(network, may_split_gates);
  std::erase_if(groups, [&](const ChannelGroup& group) {
    return (may_split_gates && group.gates.empty()) ||
           std::ranges::none_of(group.readers, [&](size_t layer) { return choice.layers.contains(layer); });
  });
  for (const ChannelGroup& group : groups) {
    watch.sites.insert(group.members.begin(), group.members.end());
    if (group.excited) watch.sites.insert(group.excited->sources[0]);
    watch.layers.insert(group.readers.begin(), group.readers.end());
  }
  return groups;
}

class Calibrator {
 public:
  Calibrator(Workbench& bench, Judge& judge, Choice& choice, std::vector<std::string>& warnings)
      : bench_(bench),
        judge_(judge),
        choice_(choice),
        warnings_(warnings),
        graph_(bench.trace()),
        network_(*graph_),
        watch_(bench, bench.samples.calibrating),
        calibration_({network_.signature()}) {}

  Calibration run() {
    WeightRounder rounder(bench_, network_, choice_);
    if (choice_.scheme == Scheme::fixed) {
      look_at_channels();
      find_ranges(rounder);
    } else if (watch_.samples().size() > 0) {
      Jobs jobs;
      rounder.learn_from(watch_, jobs);
      watch_.run("watching the layers' inputs", {}, jobs, [&](const std::vector<Tensor>&) { remember(); });
    }
    bench_.forget_weights();
    rounder.round(watch_, calibration_);
    return std::move(calibration_);
  }

 private:
  void remember() { judge_.remember(watch_.samples(), watch_.position(), watch_.outputs()); }
  size_t output_site(size_t output) const { return network_.site_of(graph_->outputs[output]); }
  float peak_of(size_t site) const { return channels_.of_sites.at(site).peak(); }

  void look_at_channels() {
    sites_ = sites_needing_ranges(network_, choice_);
    std::vector<StatePorts> states = find_states(bench_.method, network_);
    // An input that no int8 layer reads needs no scale.
    std::erase_if(states, [&](const StatePorts& state) {
      return bench_.has_post_processing || !sites_.contains(network_.site_of(graph_->inputs[state.input]));
    });
    for (const StatePorts& state : states) sites_.insert(output_site(state.output));
    watch_.sites = sites_;
    watch_.layers = choice_.layers;
    for (const size_t i : choice_.int8_outputs) {
      for (const size_t part : joined_sites(network_, graph_->outputs[i])) watch_.sites.insert(part);
    }
    const std::vector<ChannelGroup> groups = watch_groups(watch_, network_, choice_, false);
    NoiseTest noise;
    channels_ =
        measure_channels(watch_, network_, "measuring channels", [&](const std::vector<Tensor>& inputs) {
          remember();
          for (const Tensor& input : inputs) noise.add(input);
        });
    if (noise.looks_like_noise())
      warnings_.emplace_back(
          "the calibration data looks like noise, whose ranges do not suit real inputs. Calibrate on what "
          "the model will see");
    drop_unseen_layers();
    tie_states(states);
    keep_unlike_outputs_wide();
    for (const ChannelGroup& group : groups) {
      for (const ScaledGroup& each : choose_equalization(network_, group, channels_).parts) {
        for (const size_t site : each.sites.members) channels_.of_sites.at(site).scale(each.factors);
        calibration_.equalization.push_back(each);
      }
    }
    equalize(network_, calibration_.equalization);
  }

  void drop_unseen_layers() {
    std::erase_if(choice_.layers, [&](size_t layer) { return channels_.of_inputs.at(layer).is_empty(); });
    if (choice_.layers.empty()) {
      fail(Code::invalid_input,
           "its layers lie in branches or loops that no calibration sample runs. Give samples that do");
    }
  }

  // Two tensors that merely have one shape are no state if the input is far the larger. The samples' states
  // may be smaller, or zeros, but the first input is likelier to be the signal.
  void tie_states(const std::vector<StatePorts>& states) {
    for (const StatePorts& state : states) {
      const StateSites sites = {network_.site_of(graph_->inputs[state.input]), output_site(state.output)};
      const float taken = peak_of(sites.input);
      const float given = peak_of(sites.output);
      const bool is_signal =
          state.input == 0 && taken > 0 && std::max(taken, given) > 2 * std::min(taken, given);
      if (state.is_named || (!is_signal && taken <= most_unlike * given))
        calibration_.states.push_back(sites);
    }
  }

  void keep_unlike_outputs_wide() {
    std::erase_if(choice_.int8_outputs, [&](size_t output) {
      if (std::ranges::count(calibration_.states, output_site(output), &StateSites::output) != 0)
        return false;
      std::vector<float> peaks;
      for (const size_t part : joined_sites(network_, graph_->outputs[output]))
        peaks.push_back(peak_of(part));
      std::erase(peaks, 0.0F);
      if (peaks.empty() || std::ranges::max(peaks) <= most_unlike * std::ranges::min(peaks)) return false;
      warnings_.push_back(fmt::format(
          "output '{}' {}: it joins values of up to {:.3g} and of up to {:.3g}, and one int8 scale would "
          "erase "
          "the smaller. Export them as two outputs to get both as int8",
          printable(bench_.method.outputs[output].name), choice_.integers_only ? "is int16" : "stays float32",
          std::ranges::max(peaks), std::ranges::min(peaks)));
      return true;
    });
  }

  // The best class is the rarest value among the scores, and the one that must not be clipped.
  std::set<size_t> score_sites() const {
    std::set<size_t> sites;
    if (!judge_.class_scores()) return sites;
    size_t site = output_site(judge_.class_scores()->output);
    while (site != Network::no_site && sites.insert(site).second) {
      const Value node = network_.sites[site];
      if (node.is(ops::softmax_op) || node.is(ops::unary_op)) site = network_.site_of(node.input(0));
    }
    return sites;
  }

  void find_ranges(WeightRounder& rounder) {
    std::map<size_t, RangeSearch> searches;
    Jobs jobs;
    rounder.learn_from(watch_, jobs);
    watch_.sites = sites_;
    for (const size_t site : sites_) {
      const Value x = network_.sites[site];
      RangeSearch& own =
          searches.try_emplace(site, peak_of(site), relevance_of(network_, x), importance_of(network_, x))
              .first->second;
      jobs.emplace_back([this, site, &own] { own.add(watch_.values(site)); });
    }
    watch_.run("finding ranges", calibration_.equalization, jobs);
    const std::set<size_t> scores = score_sites();
    for (const auto& [site, search] : searches) {
      SiteRanges& ranges = calibration_.ranges[site];
      ranges.whole = search.whole();
      for (size_t weight = 0; weight < clipping_weights.size(); ++weight) {
        Range& range = ranges.clipped[weight] = search.best(weight);
        if (has_one_draw_a_sample(network_.sites[site])) range.highest *= 2;
        if (scores.contains(site)) range.highest = std::min(ranges.whole.highest, 2 * range.highest);
      }
    }
  }

  Workbench& bench_;
  Judge& judge_;
  Choice& choice_;
  std::vector<std::string>& warnings_;
  std::unique_ptr<Graph> graph_;
  Network network_;
  Watch watch_;
  Calibration calibration_;
  std::set<size_t> sites_;  // That get ranges.
  Channels channels_;
};

}  // namespace

std::set<size_t> gates_to_split(Workbench& bench, const Network& network, const Choice& choice) {
  constexpr size_t enough_samples = 12;
  // A split hard-swish takes about as long as the table that it replaces. A split SiLU needs that table too.
  constexpr double least_hardswish_gain = 0.03;
  constexpr double least_silu_gain = 0.15;
  std::set<size_t> gates;
  Watch watch(bench, bench.samples.calibrating.some(enough_samples));
  const std::vector<ChannelGroup> groups = watch_groups(watch, network, choice, true);
  if (groups.empty()) return gates;
  const Channels channels = measure_channels(watch, network, "comparing channels");
  for (const ChannelGroup& group : groups) {
    const double gain = choose_equalization(network, group, channels).gain;
    const bool is_silu = passes::is_unary(network.sites[group.gates[0]], Unary::silu);
    if (gain >= (is_silu ? least_silu_gain : least_hardswish_gain))
      gates.insert(group.gates.begin(), group.gates.end());
  }
  return gates;
}

Calibration calibrate(Workbench& bench, Judge& judge, Choice& choice, std::vector<std::string>& warnings) {
  return Calibrator(bench, judge, choice, warnings).run();
}

}  // namespace sprat::quantizer

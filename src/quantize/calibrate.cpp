#include "quantize/calibrate.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "base/checked.h"
#include "runtime/thread_pool.h"

namespace sprat::quantizer {
namespace {

constexpr int64_t patches_per_layer = 4096;
// Beyond this ratio of their peaks, the smaller of two joined tensors would be left under 32 codes.
constexpr float most_unlike = 8;

// Where the functions that level off have done so, to within a fraction of a step.
Range relevant_range(const Network& network, Value site) {
  constexpr float all = std::numeric_limits<float>::max();
  constexpr std::pair<Unary, Range> ranges[] = {{Unary::sigmoid, {-7, 7}},     {Unary::tanh, {-3.5F, 3.5F}},
                                                {Unary::hardsigmoid, {-3, 3}}, {Unary::hardswish, {-3, all}},
                                                {Unary::silu, {-9, all}},      {Unary::gelu, {-4, all}},
                                                {Unary::gelu_tanh, {-4, all}}};
  const std::vector<Value>& readers = network.readers(site);
  for (const auto& [kind, range] : ranges) {
    if (readers.size() == 1 && !network.is_output(site) && passes::is_unary(readers[0], kind)) return range;
  }
  return {-all, all};
}

// How much the layers ahead magnify a squared error in each channel. A depthwise layer and its batch norm
// lift quiet channels to the level of loud ones, so it often pays to clip those for the sake of these. Empty
// if a reader is not that simple.
std::vector<double> channel_gains(const Network& network, Value x, int steps_left = 4) {
  if (x.rank() == 0 || network.is_output(x) || steps_left == 0) return {};
  std::vector<double> gains(x.shape().back());
  for (const Value reader : network.readers(x)) {
    if (std::ranges::binary_search(network.layers, network.site_of(reader)) && network.is_site(reader)) {
      const Bytes bytes = evaluate(reader.input(1));
      const std::span<const float> weights = bytes.as<float>();
      const auto depth = static_cast<size_t>(reader.input(1).shape().back());
      const size_t group_size = weights.size() / reader.attrs<ConvAttrs>().groups;
      for (size_t first = 0; first < weights.size(); first += depth) {
        double* own = &gains[first / group_size * depth];
        for (size_t i = 0; i < depth; ++i) own[i] += double{weights[first + i]} * weights[first + i];
      }
    } else if (!reader.is(ops::reduce_op) || network.readers(x).size() == 1) {  // A mean hides noise.
      const bool keeps_channels = (reader.is(ops::unary_op) || passes::is_binary(reader, Binary::multiply)) &&
                                  reader.shape() == x.shape();
      const std::vector<double> ahead =
          keeps_channels ? channel_gains(network, reader, steps_left - 1) : std::vector<double>();
      if (ahead.empty()) return {};
      std::ranges::transform(gains, ahead, gains.begin(), std::plus());
    }
  }
  return gains;
}

std::vector<float> importance_of(const Network& network, Value site) {
  const std::vector<double> gains = channel_gains(network, site);
  const double largest = gains.empty() ? 0 : std::ranges::max(gains);
  if (!std::isnormal(largest)) return {1};
  std::vector<float> importance;
  for (const double gain : gains) importance.push_back(static_cast<float>(gain / largest));
  return importance;
}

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

// Each job is done by one thread from start to end, so the results do not depend on how many there are.
void in_parallel(ThreadPool& pool, const std::vector<std::function<void()>>& jobs) {
  struct Shared {
    const std::vector<std::function<void()>>& jobs;
    std::atomic<size_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
  } shared = {jobs};
  pool.run(
      [](void* context, int) {
        auto& work = *static_cast<Shared*>(context);
        try {
          for (size_t i = work.next++; i < work.jobs.size(); i = work.next++) work.jobs[i]();
        } catch (...) {
          const std::scoped_lock lock(work.mutex);
          work.failure = std::current_exception();
        }
      },
      &shared);
  if (shared.failure) std::rethrow_exception(shared.failure);
}

RoundedWeights round_layer(Value layer, const PatchStatistics& patches, float input_scale) {
  const Bytes weights = evaluate(layer.input(1));
  const Bytes bias = evaluate(layer.input(2));
  for (const Bytes& numbers : {weights, bias}) {
    require(std::ranges::all_of(numbers.as<float>(), [](float each) { return std::isfinite(each); }),
            "the weights of '{}' are not all finite", printable(layer.graph().layer_name(layer)));
  }
  return patches.round(weights.as<float>(), bias.as<float>(), input_scale);
}

class Calibrator {
 public:
  Calibrator(Workbench& bench, const SampleSet& samples, Choice& choice, std::vector<std::string>& warnings)
      : bench_(bench),
        samples_(samples),
        choice_(choice),
        warnings_(warnings),
        graph_(bench.trace()),
        network_(*graph_),
        pool_(bench.options.session.threads > 0 ? bench.options.session.threads : this_cpu().threads),
        sites_(sites_needing_ranges(network_, choice)) {
    for (const size_t i : choice.int8_outputs) {
      for (const size_t part : joined_sites(network_, graph_->outputs[i])) sites_.insert(part);
    }
    calibration_.signature = network_.signature();
  }

  Calibration run(Judge& judge) {
    measure_channels(judge);
    drop_unseen_layers();
    keep_unlike_outputs_float();
    calibration_.equalization = choose_equalization(network_, inputs_);
    equalize(network_, calibration_.equalization);
    measure_ranges_and_round();
    return std::move(calibration_);
  }

 private:
  // Calls `visit` for each sample, while `seen_` holds the model's outputs and then each watched tensor.
  template <class Visit>
  void watch(std::string_view activity, const Visit& visit) {
    const Runner runner = bench_.variant([&](Graph& graph) {
      std::map<size_t, size_t> positions;
      const Network network(graph);
      equalize(network, calibration_.equalization);
      const auto expose = [&](Value value) {
        const auto [place, added] = positions.emplace(value->id, graph.outputs.size());
        if (added) graph.outputs.push_back(value);
        return place->second;
      };
      for (const size_t site : sites_) site_positions_[site] = expose(network.sites[site]);
      for (const size_t layer : choice_.layers)
        input_positions_[layer] = expose(network.sites[layer].input(0));
    });
    for (size_t position = 0; position < samples_.size(); ++position) {
      bench_.report(activity, position, samples_.size());
      const std::vector<Tensor> inputs = bench_.read(samples_, position);
      seen_ = runner(inputs);
      visit(position, inputs);
    }
  }

  std::span<const float> site_values(size_t site) const {
    return seen_[site_positions_.at(site)].values<const float>();
  }
  std::span<const float> input_values(size_t layer) const {
    return seen_[input_positions_.at(layer)].values<const float>();
  }

  static ChannelStatistics statistics_for(Value x) {
    return ChannelStatistics(
        x.rank() == 0 || x.dims().back().is_open() ? 1 : static_cast<size_t>(x.shape().back()));
  }

  void measure_channels(Judge& judge) {
    std::vector<std::function<void()>> jobs;
    for (const size_t site : sites_) {
      ChannelStatistics& own = peaks_[site] = statistics_for(network_.sites[site]);
      jobs.emplace_back([this, site, &own] { own.add(site_values(site)); });
    }
    for (const size_t layer : choice_.layers) {
      if (network_.is_site(network_.sites[layer].input(0))) continue;
      ChannelStatistics& own = inputs_[layer] = statistics_for(network_.sites[layer].input(0));
      jobs.emplace_back([this, layer, &own] { own.add(input_values(layer)); });
    }
    NoiseTest noise;
    watch("measuring channels", [&](size_t position, const std::vector<Tensor>& inputs) {
      judge.remember(samples_, position, seen_.first(graph_->outputs.size()));
      for (const Tensor& input : inputs) noise.add(input);
      in_parallel(pool_, jobs);
      for (const auto& [site, statistics] : peaks_) {
        if (statistics.all_finite()) continue;
        fail(Code::invalid_input, "sample {} gives NaN or infinity at '{}', so no range can be found",
             samples_.indices[position], printable(graph_->layer_name(network_.sites[site])));
      }
    });
    for (const size_t layer : choice_.layers)
      inputs_.try_emplace(layer, peaks_.at(network_.site_of(network_.sites[layer].input(0))));
    if (noise.looks_like_noise())
      warnings_.emplace_back(
          "the calibration data looks like noise, whose ranges do not suit real inputs. Calibrate on what "
          "the model will see");
  }

  void drop_unseen_layers() {
    std::erase_if(inputs_, [](const auto& layer) { return layer.second.is_empty(); });
    std::erase_if(choice_.layers, [&](size_t layer) { return !inputs_.contains(layer); });
    if (choice_.layers.empty()) {
      fail(Code::invalid_input,
           "its layers lie in branches or loops that no calibration sample runs. Give samples that do");
    }
  }

  void keep_unlike_outputs_float() {
    std::erase_if(choice_.int8_outputs, [&](size_t output) {
      std::vector<float> peaks;
      for (const size_t part : joined_sites(network_, graph_->outputs[output]))
        peaks.push_back(peaks_.at(part).peak());
      std::erase(peaks, 0.0F);
      if (peaks.empty() || std::ranges::max(peaks) <= most_unlike * std::ranges::min(peaks)) return false;
      warnings_.push_back(fmt::format(
          "output '{}' stays float32: it joins values of up to {:.3g} and of up to {:.3g}, and one scale "
          "would erase the smaller. Export them as two outputs to get both as int8",
          printable(bench_.method.outputs[output].name), std::ranges::max(peaks), std::ranges::min(peaks)));
      return true;
    });
  }

  void measure_ranges_and_round() {
    std::map<size_t, RangeSearch> searches;
    std::map<size_t, PatchStatistics> patches;
    std::vector<std::function<void()>> jobs;
    const int64_t per_sample = ceil_div(patches_per_layer, static_cast<int64_t>(samples_.size()));
    uint32_t seed = 0;
    for (const size_t layer : choice_.layers) {
      PatchStatistics& own = patches.try_emplace(layer, network_.sites[layer]).first->second;
      jobs.emplace_back(
          [this, layer, per_sample, &own, &seed] { own.add(input_values(layer), per_sample, seed); });
    }
    for (const size_t site : sites_) {
      RangeSearch& own =
          searches
              .try_emplace(site, peaks_.at(site).peak(), relevant_range(network_, network_.sites[site]),
                           importance_of(network_, network_.sites[site]))
              .first->second;
      jobs.emplace_back([this, site, &own] { own.add(site_values(site)); });
    }
    watch("finding ranges", [&](size_t, const std::vector<Tensor>&) {
      in_parallel(pool_, jobs);
      ++seed;
    });
    for (const auto& [site, search] : searches) {
      for (size_t weight = 0; weight < clipping_weights.size(); ++weight)
        calibration_.ranges[site][weight] = search.best(weight);
    }
    for (const size_t layer : choice_.layers) {
      bench_.report("rounding weights", calibration_.weights.size(), choice_.layers.size());
      const Value node = network_.sites[layer];
      float input_scale = HUGE_VALF;
      for (const Range& range : calibration_.ranges.at(network_.site_of(node.input(0))))
        input_scale = std::min(input_scale, quant_for(range, DType::uint8).scale);
      calibration_.weights[layer] = round_layer(node, patches.extract(layer).mapped(), input_scale);
    }
  }

  Workbench& bench_;
  const SampleSet& samples_;
  Choice& choice_;
  std::vector<std::string>& warnings_;
  std::unique_ptr<Graph> graph_;
  Network network_;
  ThreadPool pool_;
  std::set<size_t> sites_;
  Calibration calibration_;
  std::map<size_t, ChannelStatistics> peaks_;   // Of sites.
  std::map<size_t, ChannelStatistics> inputs_;  // Of layers.
  std::map<size_t, size_t> site_positions_;     // Both among the outputs that are `seen_`.
  std::map<size_t, size_t> input_positions_;
  std::span<const Tensor> seen_;
};

}  // namespace

Calibration calibrate(Workbench& bench, Judge& judge, const SampleSet& samples, Choice& choice,
                      std::vector<std::string>& warnings) {
  return Calibrator(bench, samples, choice, warnings).run(judge);
}

Calibration round_without_samples(const Network& network, const Choice& choice) {
  Calibration calibration = {network.signature()};
  for (const size_t layer : choice.layers)
    calibration.weights[layer] = round_layer(network.sites[layer], PatchStatistics(network.sites[layer]), 0);
  return calibration;
}

}  // namespace sprat::quantizer

#include "quantize/sensitivity.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::quantizer {
namespace {

struct Source {
  size_t site;
  bool weights;
};

struct Run {
  std::span<const Source> sources;
  double squared_error;
};

// The run to halve next, or none once no run of several is a large part of the error that int8 will keep.
// That leaves out the worst sources, which are as good as float already.
std::optional<size_t> run_to_halve(std::vector<Run>& runs) {
  std::ranges::stable_sort(runs, std::greater(), &Run::squared_error);
  const auto worst = std::ranges::find_if(runs, [](const Run& run) { return run.sources.size() > 1; });
  if (worst == runs.end()) return {};
  double rest = 0;
  for (const Run& run : std::span(worst, runs.end())) rest += run.squared_error;
  constexpr double small_part = 1.0 / 24;
  if (worst->squared_error <= small_part * rest) return {};
  return static_cast<size_t>(worst - runs.begin());
}

}  // namespace

void Sensitivities::add(const Sensitivities& other, double weight) {
  for (size_t site = 0; site < of_tensor.size(); ++site) {
    of_tensor[site] += weight * other.of_tensor[site];
    of_weights[site] += weight * other.of_weights[site];
  }
}

double Sensitivities::squared_error(const SiteUses& uses) const {
  double total = 0;
  for (size_t site = 0; site < uses.size(); ++site)
    total +=
        (uses[site].is_rounded() ? of_tensor[site] : 0) + (uses[site].is_int8_layer ? of_weights[site] : 0);
  return total;
}

Sensitivities measure_sensitivities(Workbench& bench, Judge& judge, const Network& network,
                                    const Calibration& calibration, const Choice& all,
                                    const Rounded& suspects, const SampleSet& samples, size_t most_trials) {
  const size_t sites = network.sites.size();
  std::vector<Source> sources;
  for (size_t site = 0; site < sites; ++site) {
    if (suspects.weights.contains(site)) sources.push_back({site, true});
    if (suspects.tensors.contains(site)) sources.push_back({site, false});
  }
  std::vector<Run> runs;
  size_t trials = 0;
  constexpr size_t first_pieces = 12;
  const auto split = [&](std::span<const Source> whole, size_t pieces) {
    for (size_t i = 0; i < pieces; ++i) {
      const size_t first = i * whole.size() / pieces;
      const std::span piece = whole.subspan(first, (i + 1) * whole.size() / pieces - first);
      Rounded rounded;
      for (const Source& source : piece)
        (source.weights ? rounded.weights : rounded.tensors).insert(source.site);
      const Runner variant =
          bench.variant([&](Graph& graph) { simulate_rounding(graph, calibration, all, rounded); });
      const std::string activity = fmt::format("measuring layers, trial {}", ++trials);
      const double error = judge.measure(variant, samples, activity).mean_error();
      runs.push_back({piece, error * error});
      if (trials % first_pieces == 0 && !suspects.weights.empty()) bench.forget_weights();
    }
  };
  split(sources, std::min(first_pieces, sources.size()));
  while (trials + 2 <= most_trials) {
    const std::optional<size_t> next = run_to_halve(runs);
    if (!next) break;
    const std::span<const Source> whole = runs[*next].sources;
    runs.erase(runs.begin() + static_cast<ptrdiff_t>(*next));
    split(whole, whole.size() == 3 ? 3 : 2);
  }
  if (!suspects.weights.empty()) bench.forget_weights();

  Sensitivities found = {std::vector<double>(sites), std::vector<double>(sites)};
  for (const Run& run : runs) {
    for (const Source& source : run.sources) {
      (source.weights ? found.of_weights : found.of_tensor)[source.site] =
          run.squared_error / static_cast<double>(run.sources.size());
    }
  }
  return found;
}

}  // namespace sprat::quantizer

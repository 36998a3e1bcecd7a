#include "quantize/watch.h"

#include <atomic>
#include <mutex>

#include "base/failure.h"
#include "quantize/relevance.h"

namespace sprat::quantizer {

Watch::Watch(Workbench& bench, const SampleSet& samples)
    : bench_(bench),
      samples_(samples),
      pool_(bench.options.session.threads > 0 ? bench.options.session.threads : this_cpu().threads) {}

void Watch::run(std::string_view activity, const Equalization& equalization, const Jobs& jobs,
                const std::function<void(const std::vector<Tensor>&)>& visit) {
  const Runner runner = bench_.variant([&](Graph& graph) {
    std::map<size_t, size_t> positions;
    const Network network(graph);
    equalize(network, equalization);
    outputs_ = graph.outputs.size();
    const auto expose = [&](Value value) {
      const auto [place, added] = positions.emplace(value->id, graph.outputs.size());
      if (added) graph.outputs.push_back(value);
      return place->second;
    };
    for (const size_t site : sites) site_positions_[site] = expose(network.sites[site]);
    for (const size_t layer : layers) input_positions_[layer] = expose(network.sites[layer].input(0));
  });
  for (position_ = 0; position_ < samples_.size(); ++position_) {
    bench_.samples.report(activity, position_, samples_.size());
    const std::vector<Tensor> inputs = bench_.samples.read(samples_, position_);
    seen_ = at_place(fmt::format("sample {}", samples_.indices[position_]), [&] { return runner(inputs); });
    in_parallel(jobs);
    if (visit) visit(inputs);
  }
}

void Watch::in_parallel(const Jobs& jobs) {
  struct Shared {
    const Jobs& jobs;
    std::atomic<size_t> next = 0;
    std::mutex mutex = {};
    std::exception_ptr failure = {};
  } shared = {jobs};
  pool_.run(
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

Channels measure_channels(Watch& watch, const Network& network, std::string_view activity,
                          const std::function<void(const std::vector<Tensor>&)>& visit) {
  const auto width_of = [](Value x) {
    return x.rank() == 0 || x.dims().back().is_open() ? 1 : static_cast<size_t>(x.dims().back().hint());
  };
  const auto has_own_input = [&](size_t layer) {
    const Value x = network.sites[layer].input(0);
    return !network.is_site(x) || !watch.sites.contains(network.site_of(x));
  };
  Channels found;
  Jobs jobs;
  for (const size_t site : watch.sites) {
    const Value x = network.sites[site];
    ChannelStatistics& own = found.of_sites[site] =
        ChannelStatistics(width_of(x), relevance_of(network, x).floors);
    jobs.emplace_back([&watch, site, &own] { own.add(watch.values(site)); });
  }
  for (const size_t layer : watch.layers) {
    if (!has_own_input(layer)) continue;
    ChannelStatistics& own = found.of_inputs[layer] =
        ChannelStatistics(width_of(network.sites[layer].input(0)));
    jobs.emplace_back([&watch, layer, &own] { own.add(watch.input_of(layer).values<const float>()); });
  }
  watch.run(activity, {}, jobs, [&](const std::vector<Tensor>& inputs) {
    for (const auto& [site, statistics] : found.of_sites) {
      if (statistics.all_finite()) continue;
      fail(Code::invalid_input, "sample {} gives NaN or infinity at '{}', so no range can be found",
           watch.samples().indices[watch.position()],
           printable(network.graph.layer_name(network.sites[site])));
    }
    if (visit) visit(inputs);
  });
  for (const size_t layer : watch.layers) {
    if (!has_own_input(layer))
      found.of_inputs[layer] = found.of_sites.at(network.site_of(network.sites[layer].input(0)));
  }
  return found;
}

}  // namespace sprat::quantizer

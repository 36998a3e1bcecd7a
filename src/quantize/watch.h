// Runs the float model on samples, and shows tensors inside it.
#pragma once

#include <set>

#include "quantize/equalize.h"
#include "quantize/workbench.h"
#include "runtime/thread_pool.h"

namespace sprat::quantizer {

using Jobs = std::vector<std::function<void()>>;

class Watch {
 public:
  Watch(Workbench& bench, const SampleSet& samples);

  // For each sample, runs the model as equalized, then `jobs`, and then `visit`.
  void run(std::string_view activity, const Equalization& equalization, const Jobs& jobs,
           const std::function<void(const std::vector<Tensor>& inputs)>& visit = {});
  // Each job is done by one thread from start to end, so the results do not depend on how many there are.
  void in_parallel(const Jobs& jobs);

  int threads() const { return pool_.threads(); }
  const SampleSet& samples() const { return samples_; }

  // These four are of the present sample.
  size_t position() const { return position_; }
  std::span<const Tensor> outputs() const { return seen_.first(outputs_); }
  std::span<const float> values(size_t site) const {
    return seen_[site_positions_.at(site)].values<const float>();
  }
  const Tensor& input_of(size_t layer) const { return seen_[input_positions_.at(layer)]; }

  std::set<size_t> sites;   // To be shown.
  std::set<size_t> layers;  // Whose inputs are.

 private:
  Workbench& bench_;
  SampleSet samples_;
  ThreadPool pool_;
  size_t position_ = 0;
  size_t outputs_ = 0;
  std::map<size_t, size_t> site_positions_;  // Both among the outputs that are `seen_`.
  std::map<size_t, size_t> input_positions_;
  std::span<const Tensor> seen_;
};

// Adds the channels of some sites, and of some layers' inputs, to the watch, and goes through the samples.
// Fails if a value is not finite.
Channels measure_channels(Watch& watch, const Network& network, std::string_view activity,
                          const std::function<void(const std::vector<Tensor>& inputs)>& visit = {});

}  // namespace sprat::quantizer

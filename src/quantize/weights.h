// Rounds all the weights of a choice.
#pragma once

#include "quantize/calibration.h"
#include "quantize/choice.h"
#include "quantize/watch.h"

namespace sprat::quantizer {

class WeightRounder {
 public:
  WeightRounder(const Workbench& bench, const Network& network, const Choice& choice)
      : bench_(bench), network_(network), choice_(choice) {}

  // Has the watch show the layers' inputs, and adds the jobs that learn from them.
  void learn_from(Watch& watch, Jobs& jobs);
  // For a fixed scheme, the calibration must have its ranges.
  void round(Watch& watch, Calibration& calibration) const;

 private:
  std::function<void()> job_for(size_t site, Calibration& calibration) const;
  float least_input_scale(size_t layer, const Calibration& calibration) const;

  const Workbench& bench_;
  const Network& network_;
  const Choice& choice_;
  // Layers that read one tensor share theirs. So do layers with one set of weights, as on the two sides of a
  // branch, which then get the same codes and are stored once.
  std::map<size_t, std::shared_ptr<PatchStatistics>> patches_;
};

}  // namespace sprat::quantizer

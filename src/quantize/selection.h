// Chooses the fastest set of int8 layers that meets the budget.
#pragma once

#include "quantize/budget.h"
#include "quantize/candidates.h"
#include "quantize/tradeoff.h"

namespace sprat::quantizer {

class Selection {
 public:
  // `fitted` samples may tune a choice. The `judged` ones only pass or fail it.
  Selection(Workbench& bench, Judge& judge, const Network& network, const Calibration& calibration,
            const SampleSet& fitted, const SampleSet& judged, const Choice& all);

  // Fails with Code::limit_exceeded if no choice meets the budget.
  Choice choose(Reasons& reasons, std::vector<std::string>& warnings);
  [[noreturn]] void miss_budget(const Accuracy& accuracy, std::string_view state) const;

  std::optional<Budget> budget;  // Known once `choose` has run. None if it is waived.

 private:
  Choice corrected(Choice choice);
  Choice uncorrected_choice(Reasons& reasons, std::vector<std::string>& warnings);
  Accuracy try_out(const Choice& choice, const SampleSet& samples, std::string_view activity);
  Accuracy check(const Choice& choice, const SampleSet& samples);
  bool settle(Choice& choice, const Accuracy& accuracy);
  void note_wild_sample(const Accuracy& accuracy, const SampleSet& samples);
  double affordable_runs() const;
  size_t best_clipping(Choice choice);
  Sensitivities sensitivities_of(const Choice& choice, const Rounded& suspects, const SampleSet& samples,
                                 size_t trials);
  SampleSet samples_for_trials() const;
  bool store_fewer_weights(Choice& choice, Reasons& reasons);
  std::vector<Tradeoff> path_from(const Tradeoff& fastest, const Sensitivities& sensitivities) const;
  Choice meet_budget(Tradeoff fastest, Accuracy first, Reasons& reasons, std::vector<std::string>& warnings);
  // The first on the path that meets the budget. `first` is the accuracy at its start.
  std::optional<Tradeoff> search(const std::vector<Tradeoff>& path, const Accuracy& first);

  Workbench& bench_;
  Judge& judge_;
  const Network& network_;
  const Calibration& calibration_;
  const SampleSet& fitted_;
  const SampleSet& judged_;
  const Choice& all_;
  CostModel costs_;
  // By the int8 layers, the stored ones and the clipping weight.
  std::map<std::tuple<std::set<size_t>, std::set<size_t>, size_t>, std::shared_ptr<const BiasErrors>>
      bias_errors_;
  SampleSet wild_;       // The judged sample whose error has stood out the most, if one has.
  double wildness_ = 3;  // That error over the median.
};

}  // namespace sprat::quantizer

// Whether two models' outputs are too far apart, by the default budget of `sprat quantize`.
#pragma once

#include "accuracy/likeness.h"
#include "measure/contender.h"

namespace sprat::measure {

// `scores` are those that `accuracy.top1_agreement` was counted on.
std::optional<Finding> find_lost_accuracy(const Accuracy& accuracy, const std::optional<ClassScores>& scores,
                                          const LikenessMeter& meter, const Contender& reference,
                                          const Contender& candidate);

// For an agreement that is below the budget, but by so little that the choice of samples may explain it.
std::optional<std::string> agreement_warning(const Accuracy& accuracy);

}  // namespace sprat::measure

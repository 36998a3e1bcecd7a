// Searches, by the cost model, for the kernels, the stages that share a step, and each step's tasks.
#pragma once

#include <map>

#include "plan/cost.h"

namespace sprat {

// Whether a stage can read the rows of the one before as they are made.
bool can_follow(const StagePlan& before, const StagePlan& stage);

// Finds the best way to cut a step into tasks. Networks repeat their blocks, so it remembers its answers.
class TilingMemo {
 public:
  explicit TilingMemo(const Target& target) : target_(target) {}

  Tiling best(Stages stages, size_t first, size_t count);

 private:
  Target target_;
  std::map<Fingerprint, Tiling> known_;
};

// Picks one candidate for each node: the fastest, as far as the budget for larger packed weights goes.
std::vector<StagePlan> choose_stages(std::vector<Candidates> candidates, const Target& target);

// Covers the stages, which are in the order of execution, with steps.
std::vector<Tiling> tile_stages(Stages stages, const Target& target);

}  // namespace sprat

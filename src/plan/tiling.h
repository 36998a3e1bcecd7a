// The cost model. It decides which stages share a step, and how each step is cut into tasks, from shapes and
// cache sizes alone.
#pragma once

#include <span>

#include "plan/stage_plan.h"

namespace sprat {

struct Tiling {
  size_t first_stage = 0;
  size_t stage_count = 0;
  // Within the step. The stages before it compute all their channels in every slice.
  size_t first_sliced = 0;
  int64_t strip_rows = 0;
  int64_t slice_channels = 0;
  double cycles = 0;
};

// Where a step's stages keep their rows in a thread's scratch.
struct ScratchLayout {
  size_t buffers[max_step_stages] = {};
  size_t kernel = 0;
  size_t bytes = 0;
};

// Picks one candidate for each node: the fastest, as far as the budget for larger packed weights goes.
std::vector<StagePlan> choose_stages(std::vector<Candidates> candidates, const Target& target);

// Covers the stages, which are in the order of execution, with steps.
std::vector<Tiling> tile_stages(std::span<const StagePlan> stages, const Target& target);

ScratchLayout scratch_layout(std::span<const StagePlan> step, const Tiling& tiling);

}  // namespace sprat

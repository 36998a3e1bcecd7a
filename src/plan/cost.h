// The cost model: the cycles of one step, cut up in one way, from shapes and cache sizes alone.
#pragma once

#include <span>

#include "plan/stage_plan.h"

namespace sprat {

using Stages = std::span<const StagePlan>;

// Where a step's stages keep their rows in a thread's scratch.
struct ScratchLayout {
  size_t buffers[max_step_stages] = {};
  size_t kernel = 0;
  size_t bytes = 0;
};

// Which stages make a step, and how it is cut into tasks.
struct Tiling {
  size_t first_stage = 0;
  size_t stage_count = 0;
  // Within the step. The stages before it compute all their channels in every slice.
  size_t first_sliced = 0;
  int64_t strip_rows = 0;
  int64_t slice_channels = 0;
  ScratchLayout scratch;
  double cycles = 0;
};

// Fills in the tiling's scratch, and the cycles of its slowest thread.
void estimate(Stages step, Tiling& tiling, const Target& target);

}  // namespace sprat

// Tiling for a RAM limit. A chain of layers that runs a strip of rows at a time needs only a few rows of the
// tensors inside it, and computes nothing twice: it costs more calls, and moving the rows that strips share.
#pragma once

#include "emit/firmware/plan/task.h"

namespace sprat::firmware {

// What memory looks like around one task.
struct Surroundings {
  int64_t live_bytes = 0;    // Of the tensors that exist before it, and are needed from it on.
  int64_t result_bytes = 0;  // Zero if the result overwrites a state.
  bool can_follow = false;   // It streams the result of the task before, which nothing else reads.
};

// Tasks that form one step.
struct Chain {
  size_t first = 0;
  size_t count = 0;
  int64_t strip_rows = 0;
  int64_t ram = 0;      // Everything that is alive while it runs.
  double overhead = 0;  // Instructions, beyond the arithmetic.
};

// A chain's working memory: the rows of each task's result, or zero where it has none, and the kernels' own.
struct ChainScratch {
  int64_t rows[max_step_stages] = {};
  int64_t kernel = 0;
};
ChainScratch scratch_of(std::span<const Task> chain, int64_t strip_rows);

class Tiler {
 public:
  Tiler(std::span<const Task> tasks, std::span<const Surroundings> surroundings);

  // The least budget for which `fastest_within` has an answer.
  int64_t least_ram() const;
  // Covers the tasks with chains that each need at most `budget`, which is at least `least_ram`.
  std::vector<Chain> fastest_within(int64_t budget) const;

 private:
  size_t tasks_;
  std::vector<Chain> chains_;  // Every candidate, by its first task.
};

}  // namespace sprat::firmware

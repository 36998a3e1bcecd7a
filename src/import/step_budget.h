#pragma once

#include "base/failure.h"
#include "sprat/model_info.h"

namespace sprat {

// Loops and calls can take any time without adding a node, so an importer's own steps are held to the limit
// on nodes too.
class StepBudget {
 public:
  // `excess` says what has gone beyond the limit. `extra_nodes` come on top of it.
  StepBudget(const Limits& limits, size_t steps_of_a_node, const char* excess, size_t extra_nodes = 0)
      : max_nodes_(limits.max_nodes),
        excess_(excess),
        left_((std::min(max_nodes_, SIZE_MAX / 2 / steps_of_a_node) + extra_nodes) * steps_of_a_node) {}

  void spend(size_t steps) {
    if (steps > left_) {
      left_ = 0;
      fail(Code::limit_exceeded, "{} more than {} nodes, the limit", excess_, max_nodes_);
    }
    left_ -= steps;
  }

 private:
  size_t max_nodes_;
  const char* excess_;
  size_t left_;
};

}  // namespace sprat

#pragma once

#include <unordered_map>

#include "graph/graph.h"

namespace sprat {

// Copies nodes of fixed sizes into another graph. Constants stay recipes, so that they keep their
// fingerprints and packed weights.
class NodeCopier {
 public:
  explicit NodeCopier(Graph& target) : target_(target) {}

  // For a leaf that is no constant, and so cannot be copied.
  void replace(Value leaf, Value in_target) { copies_[leaf->id] = in_target; }
  // With all that it depends on and that has no copy yet. New nodes belong to the target's present layer.
  Value copy(Value value);

 private:
  Value copy_node(Value node);

  Graph& target_;
  std::unordered_map<size_t, Value> copies_;  // By id.
};

}  // namespace sprat

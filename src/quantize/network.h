// A float graph as the quantizer sees it.
//
// A site is a float32 tensor that could have a scale of its own: any that is computed, and not just another's
// elements moved about, nor post-processing. Sites are counted in the order of the schedule, which does not
// depend on the input's size. So what is found for one graph applies to any other trace of the model.
#pragma once

#include "passes/rewrite.h"

namespace sprat::quantizer {

// Whether a node's result can have its operands' scale, as it must to need no rescaling.
bool shares_scale(Value node);

class Network {
 public:
  static constexpr size_t no_site = SIZE_MAX;

  explicit Network(Graph& graph);

  // The site whose elements a value holds, or `no_site`.
  size_t site_of(Value value) const {
    return value->id < site_by_id_.size() ? site_by_id_[value->id] : no_site;
  }
  bool is_site(Value value) const { return site_of(value) != no_site && sites[site_of(value)] == value; }
  const std::vector<Value>& readers(Value value) const { return readers_[value->id]; }
  // The operands that an integer form of the node takes as codes. None if it has no such form.
  const std::vector<Value>& coded_operands(Value node) const { return coded_operands_[node->id]; }
  // Of the graph or of a body, or what a branch or a loop takes in.
  bool is_output(Value value) const { return value->id < is_output_.size() && is_output_[value->id]; }
  // Equal for two traces whose sites correspond.
  std::vector<const Op*> signature() const;

  Graph& graph;
  std::vector<Value> order;  // The schedule, without its constants.
  std::vector<Value> sites;
  std::vector<size_t> layers;  // The sites that are float convolutions or linear layers with fixed weights.

 private:
  std::vector<bool> is_output_;
  std::vector<size_t> site_by_id_;
  std::vector<std::vector<Value>> readers_;
  std::vector<std::vector<Value>> coded_operands_;
};

}  // namespace sprat::quantizer

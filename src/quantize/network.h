// A float graph as the quantizer sees it.
//
// A site is a float32 tensor that could have a scale of its own: any that is computed, and not just another's
// elements moved about, nor post-processing. Sites are counted in the order of the schedule, which does not
// depend on the input's size. So what is found for one graph applies to any other trace of the model.
#pragma once

#include <algorithm>

#include "passes/rewrite.h"

namespace sprat::quantizer {

// Whether a node's result can have its operands' scale, as it must to need no rescaling.
bool shares_scale(Value node);

// Which operand of a layer, a table or a recurrent layer its weights are. They have a row for each output.
inline size_t weights_position(Value node) { return node.is(ops::gather_op) ? 0 : 1; }

class Network {
 public:
  static constexpr size_t no_site = SIZE_MAX;

  explicit Network(Graph& graph);

  // The site whose elements a value holds, or `no_site`.
  size_t site_of(Value value) const {
    return value->id < site_by_id_.size() ? site_by_id_[value->id] : no_site;
  }
  bool is_site(Value value) const { return site_of(value) != no_site && sites[site_of(value)] == value; }
  bool is_layer(Value value) const {
    return is_site(value) && std::ranges::binary_search(layers, site_of(value));
  }
  // The layers, and the sites that have fixed float weights too: embedding tables and recurrent layers.
  const std::vector<size_t>& with_weights() const { return with_weights_; }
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
  std::vector<size_t> with_weights_;
  std::vector<bool> is_output_;
  std::vector<size_t> site_by_id_;
  std::vector<std::vector<Value>> readers_;
  std::vector<std::vector<Value>> coded_operands_;
};

}  // namespace sprat::quantizer

#include "quantize/post_processing.h"

#include <algorithm>

#include "emit/tracing.h"
#include "ops/inline_bodies.h"
#include "ops/suppress.h"
#include "passes/rewrite.h"

namespace sprat::quantizer {
namespace {

// The position of the first observation outside all bodies that is no mark, or else their number.
size_t first_size_from_data(const Graph& graph) {
  int depth = 0;
  for (size_t i = 0; i < graph.observations.size(); ++i) {
    const Mark* mark = graph.inline_bodies->mark_at(i);
    if (mark == nullptr && depth == 0) return i;
    if (mark != nullptr) depth += mark->opens() ? 1 : mark->closes() ? -1 : 0;
  }
  return graph.observations.size();
}

// How many of the observed values come before that.
size_t observed_before(const Graph& graph) {
  const size_t first = first_size_from_data(graph);
  if (first == graph.observations.size()) return graph.observed.size();
  return static_cast<size_t>(emit::observed_by(graph, first).data() - graph.observed.data());
}

// By id, the sorts that no layer follows, in a model that gives lists of boxes.
std::vector<bool> last_sorts(const Graph& graph, const std::vector<Value>& order) {
  std::vector<bool> sorts(graph.node_count());
  const auto lists_boxes = [](Value x) {
    return x.dtype() == DType::float32 && x.rank() == 3 &&
           (x.dims().back().hint() == 4 || x.dims().back().hint() == 6);
  };
  if (std::ranges::none_of(graph.outputs, lists_boxes)) return sorts;
  std::vector<bool> feeds_layer(graph.node_count());
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const size_t id = (*node)->id;
    sorts[id] = node->is(ops::argsort_op) && !node->is_constant() && !feeds_layer[id];
    for (const Value x : (*node)->inputs) {
      if (feeds_layer[id] || passes::is_layer(*node)) feeds_layer[x->id] = true;
    }
  }
  return sorts;
}

}  // namespace

std::vector<Value> post_processing_inputs(Graph& graph) {
  const std::span<const Value> observed = std::span(graph.observed).subspan(observed_before(graph));
  const std::vector<bool> is_after = post_processing_of(graph);
  std::vector<bool> seen(graph.node_count());
  std::vector<Value> found;
  std::vector<Value> pending(graph.outputs.rbegin(), graph.outputs.rend());
  pending.insert(pending.end(), observed.rbegin(), observed.rend());
  while (!pending.empty()) {
    const Value node = pending.back();
    pending.pop_back();
    if (seen[node->id] || node.is_constant()) continue;
    seen[node->id] = true;
    if (!is_after[node->id] && node.dtype() == DType::float32) {
      found.push_back(node);
    } else {
      pending.insert(pending.end(), node->inputs.rbegin(), node->inputs.rend());
    }
  }
  return found;
}

bool has_post_processing(Graph& graph) {
  const std::vector<bool> is_after = post_processing_of(graph);
  return first_size_from_data(graph) < graph.observations.size() ||
         std::count(is_after.begin(), is_after.end(), true) != 0;
}

std::vector<bool> post_processing_of(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  std::vector<bool> is_after = last_sorts(graph, order);
  const size_t first = first_size_from_data(graph);
  for (const Observation& stop : std::span(graph.observations).subspan(first)) {
    for (const Node* result : stop.results) is_after[result->id] = true;
  }
  const auto is_from_data = [&](Dim size) {
    return first < graph.observations.size() &&
           depends_on_symbols_from(graph, size, graph.observations[first].first_symbol);
  };
  for (const Value node : order) {
    if (node.is(ops::enter_op) && static_cast<size_t>(node.attrs<ops::EnterAttrs>().observation) > first)
      is_after[node->id] = true;
    if (is_after[node->id]) continue;
    is_after[node->id] = node.is(ops::suppress_op) || std::ranges::any_of(node.dims(), is_from_data) ||
                         std::ranges::any_of(node->open_attributes, is_from_data) ||
                         std::ranges::any_of(node->inputs, [&](Value x) { return bool{is_after[x->id]}; });
  }
  return is_after;
}

void cut_post_processing(Graph& graph) {
  if (!has_post_processing(graph)) return;
  const size_t first = first_size_from_data(graph);
  graph.outputs = post_processing_inputs(graph);
  graph.observed.resize(observed_before(graph));
  graph.observations.resize(first);
  std::erase_if(graph.inline_bodies->taken.marks,
                [&](const Mark& mark) { return mark.observations > first; });
}

}  // namespace sprat::quantizer

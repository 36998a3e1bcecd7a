#include "quantize/post_processing.h"

#include <algorithm>

#include "emit/tracing.h"
#include "ops/inline_bodies.h"
#include "ops/suppress.h"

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

// In the order in which `Graph::schedule` comes upon them.
std::vector<Value> last_float_tensors(Graph& graph, std::span<const Value> observed) {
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

}  // namespace

bool has_post_processing(const Graph& graph) {
  return first_size_from_data(graph) < graph.observations.size();
}

std::vector<bool> post_processing_of(Graph& graph) {
  std::vector<bool> is_after(graph.node_count());
  const size_t first = first_size_from_data(graph);
  for (const Observation& stop : std::span(graph.observations).subspan(first)) {
    for (const Node* result : stop.results) is_after[result->id] = true;
  }
  const auto is_from_data = [&](Dim size) {
    return first < graph.observations.size() &&
           depends_on_symbols_from(graph, size, graph.observations[first].first_symbol);
  };
  for (const Value node : graph.schedule()) {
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
  const size_t first = first_size_from_data(graph);
  if (first == graph.observations.size()) return;
  const auto kept = static_cast<size_t>(emit::observed_by(graph, first).data() - graph.observed.data());
  graph.outputs = last_float_tensors(graph, std::span(graph.observed).subspan(kept));
  graph.observed.resize(kept);
  graph.observations.resize(first);
  std::erase_if(graph.inline_bodies->taken.marks,
                [&](const Mark& mark) { return mark.observations > first; });
}

}  // namespace sprat::quantizer

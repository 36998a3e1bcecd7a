#include "emit/onnx/traces.h"

#include <algorithm>

#include "ops/ops.h"

namespace sprat::emit {
namespace {

bool are_one_constant(const std::vector<Value>& twins) {
  return std::ranges::all_of(
      twins, [&](Value twin) { return twin.is_constant() && twin->fingerprint == twins[0]->fingerprint; });
}

// Their attributes become operands in ONNX.
bool may_vary_in_attributes(Value node) {
  return node.is(ops::slice_op) || node.is(ops::strided_op) || node.is(ops::pad_op) ||
         node.is(ops::iota_op) || node.is(ops::resize_op);
}

bool are_alike(Value a, Value b) {
  return a->op == b->op && a->inputs.size() == b->inputs.size() && a.rank() == b.rank() &&
         a.type() == b.type().with_shape(a.shape()) &&
         (may_vary_in_attributes(a) || a->attributes == b->attributes);
}

}  // namespace

bool is_steady(const Series& series) { return std::ranges::count(series, series[0]) == std::ssize(series); }

Traces::Traces(std::vector<std::unique_ptr<Graph>> graphs)
    : graphs_(std::move(graphs)), twins_(first().node_count()) {
  for (const auto ports : {&Graph::inputs, &Graph::outputs}) {
    for (size_t i = 0; i < (first().*ports).size(); ++i) {
      std::vector<Value> roots;
      for (const auto& graph : graphs_) roots.push_back(((*graph).*ports).at(i));
      match(roots);
    }
  }
}

void Traces::match(const std::vector<Value>& roots) {
  for (std::vector<std::vector<Value>> pending = {roots}; !pending.empty();) {
    const std::vector<Value> twins = std::move(pending.back());
    pending.pop_back();
    const Value node = twins[0];
    std::vector<Value>& known = twins_[node->id];
    const bool fixed = are_one_constant(twins);
    const bool agrees =
        known.empty() ? fixed || std::ranges::all_of(twins, [&](Value twin) { return are_alike(node, twin); })
                      : known == twins || (fixed && are_one_constant(known));
    if (!agrees) throw VariesWithSize{first().layer_name(node)};
    if (!known.empty()) continue;
    known = twins;
    for (size_t i = 0; !fixed && i < node->inputs.size(); ++i) {
      pending.emplace_back();
      for (const Value twin : twins) pending.back().push_back(twin.input(i));
    }
  }
}

bool Traces::is_fixed(Value node) const { return node.is_constant() && are_one_constant(twins(node)); }

std::vector<Value> Traces::twins(Value node) const {
  return node->id < twins_.size() && !twins_[node->id].empty() ? twins_[node->id]
                                                               : std::vector(graphs_.size(), node);
}

bool Traces::always(Value node, const std::function<bool(Value)>& holds) const {
  return std::ranges::all_of(twins(node), holds);
}

std::vector<Series> Traces::series(Value node, const std::function<Shape(Value)>& read) const {
  std::vector<Series> all(static_cast<size_t>(read(node).rank()));
  for (const Value twin : twins(node)) {
    const Shape numbers = read(twin);
    if (numbers.rank() != std::ssize(all)) throw VariesWithSize{first().layer_name(node)};
    for (int i = 0; i < numbers.rank(); ++i) all[i].push_back(numbers[i]);
  }
  return all;
}

}  // namespace sprat::emit

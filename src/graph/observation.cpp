// Reading the values that decide shapes and branches.
#include "graph/observation.h"

#include <algorithm>

#include "graph/graph.h"

namespace sprat {
namespace {

// Tracing goes on only with a value, so the first call traces, plans and runs all that comes before each.
constexpr size_t most_observed = 256;
constexpr size_t traces_of_a_node = 8;

}  // namespace

int64_t Observation::integer_at(std::span<const std::byte> contents, size_t index) const {
  if (dtype == DType::int32) return reinterpret_cast<const int32_t*>(contents.data())[index];
  return reinterpret_cast<const int64_t*>(contents.data())[index];
}

bool Observation::admits(Symbols& symbols, std::span<const std::byte> contents) const {
  if (contents.size() != traced.size()) return false;
  if (sizes.empty()) return std::ranges::equal(contents, traced.as<std::byte>());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!symbols.bind(first_symbol + i, integer_at(contents, i))) return false;
  }
  return true;
}

const Observation& Graph::observe(Value value) {
  const auto known = std::ranges::find(observed, value);
  if (known != observed.end()) return observations[known - observed.begin()];

  const size_t next = observed.size();
  if (next == most_observed) {
    fail(Code::limit_exceeded,
         "more than {} shapes, branches and turns of loops depend on the data, which is the limit",
         most_observed);
  }
  nodes_traced_again_ += nodes_.size();
  if (nodes_traced_again_ / traces_of_a_node > limits_.max_nodes) {
    fail(Code::limit_exceeded,
         "the shapes and branches that depend on the data take plans of {} nodes in all, and the limit is {} "
         "times {}",
         nodes_traced_again_, traces_of_a_node, limits_.max_nodes);
  }
  const TensorType& type = value.type();
  if (next == premises_.observed.size()) throw NeedsValue{value};
  Observation made = {type.dtype, premises_.observed[next], symbols_->count()};
  if (made.traced.size() != type.bytes()) fail(Code::internal, "tracing a method again took another course");
  if ((type.dtype == DType::int32 || type.dtype == DType::int64) && type.elements() <= most_sizes) {
    for (int64_t i = 0; i < type.elements(); ++i)
      made.sizes.push_back(symbol(made.integer_at(made.traced.as<std::byte>(), i)));
  }
  observed.push_back(value);
  return observations.emplace_back(std::move(made));
}

Bytes Graph::read(Value value) {
  count_operations(static_cast<double>(value.type().elements()), "reading the model's shapes and conditions");
  if (value->from_sizes) close(value);
  if (value.is_constant()) return evaluate(value);
  const Observation& observation = observe(value);
  for (const Dim size : observation.sizes) size.pinned();
  return observation.traced;
}

}  // namespace sprat

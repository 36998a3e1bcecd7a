// Reading the values that decide shapes and branches.
#include "graph/observation.h"

#include <algorithm>

#include "graph/graph.h"

namespace sprat {
namespace {

constexpr size_t traces_of_a_node = 8;
constexpr size_t nodes_of_a_segment = 48;  // What planning one costs, besides its nodes.
constexpr int64_t guessed_count = 5;

Bytes bytes_of(std::span<const int64_t> integers) {
  return Bytes::copy_of(integers.data(), integers.size_bytes());
}

// They fall, since a later count is often of a part of what an earlier one counted.
int64_t unlike_size(const Premises& premises, size_t observation) {
  constexpr int64_t sizes[] = {23, 19, 17, 13, 11, 7, 5, 3, 2};
  return sizes[(premises.first_guess + observation) % std::size(sizes)];
}

template <class T>
Bytes repeated(T element, int64_t count) {
  return Bytes::copy_of(std::vector<T>(count, element).data(), count * sizeof(T));
}

// What a small value that comes from sizes holds at the present ones. None if its recipe is long or large.
std::optional<Bytes> at_present_sizes(Value value, int& budget) {
  if (--budget < 0 || value->type.elements() > most_sizes || value->type.elements() == 0) return std::nullopt;
  if (value.is_constant()) return evaluate(value);
  std::vector<Bytes> operands;
  std::vector<TensorView> views;
  for (const Value operand : value->inputs) {
    const std::optional<Bytes> bytes = at_present_sizes(operand, budget);
    if (!bytes) return std::nullopt;
    views.push_back({operand->type, const_cast<std::byte*>(operands.emplace_back(*bytes).data())});
  }
  if (value->op->reference == nullptr) return operands[0];
  const Buffer result(value->type.bytes());
  const Status status = value->op->reference({value->attributes.data(), views, {value->type, result.data()}});
  return status == Status::ok ? std::optional<Bytes>(result) : std::nullopt;
}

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

void Graph::count_tracing(size_t nodes) {
  nodes_traced_again_ += nodes;
  if (nodes_traced_again_ / traces_of_a_node > limits_.max_nodes) {
    fail(Code::limit_exceeded,
         "the shapes and branches that depend on the data take plans of {} nodes in all, and the limit is {} "
         "times {}",
         nodes_traced_again_, traces_of_a_node, limits_.max_nodes);
  }
}

Observation& Graph::stop_at(Observation stop, const std::vector<Value>& values,
                            const std::optional<Bytes>& guess) {
  const size_t next = observations.size();
  const bool may_guess = guess && premises_.guesses != Guesses::none;
  // Without a guess, a first call traces, plans and runs all that comes before each observation.
  count_tracing(may_guess ? nodes_of_a_segment : nodes_.size() + nodes_of_a_segment * next);
  stop.first_symbol = symbols_->count();
  stop.operands = values.size();
  observed.insert(observed.end(), values.begin(), values.end());
  Observation& added = observations.emplace_back(std::move(stop));
  if (next < premises_.observed.size()) {
    added.traced = premises_.observed[next];
  } else if (may_guess) {
    added.traced = *guess;
    has_guessed_ = true;
  } else {
    throw NeedsValue{values[0]};
  }
  return added;
}

const Observation& Graph::observe(Value value) {
  if (value->observation) return observations[*value->observation];
  const TensorType& type = value.type();
  const bool is_list =
      (type.dtype == DType::int32 || type.dtype == DType::int64) && type.elements() <= most_sizes;
  int budget = 256;
  std::optional<Bytes> guess = value->from_sizes ? at_present_sizes(value, budget) : std::nullopt;
  if (!guess && premises_.guesses == Guesses::everything) {
    guess = repeated(std::byte(), static_cast<int64_t>(type.bytes()));
  } else if (premises_.guesses == Guesses::lists && is_list) {
    const int64_t size = unlike_size(premises_, observations.size());
    guess = type.dtype == DType::int64 ? repeated(size, type.elements())
                                       : repeated(static_cast<int32_t>(size), type.elements());
  }
  Observation& made = stop_at({type.dtype}, {value}, guess);
  if (made.traced.size() != type.bytes()) fail(Code::internal, "tracing a method again took another course");
  if (is_list) {
    for (int64_t i = 0; i < type.elements(); ++i)
      made.sizes.push_back(symbol(made.integer_at(made.traced.as<std::byte>(), i)));
  }
  value->observation = observations.size() - 1;
  return made;
}

Dim Graph::observe_count(Value count, Dim most) {
  if (count->from_sizes) close(count);
  if (count.is_constant()) return evaluate(count).as<int64_t>()[0];
  const int64_t guess =
      std::min(most.hint(), premises_.guesses == Guesses::lists ? unlike_size(premises_, observations.size())
                                                                : guessed_count);
  Observation& made = stop_at({}, {count}, bytes_of({&guess, 1}));
  if (made.traced.size() != sizeof guess) fail(Code::internal, "tracing a method again took another course");
  int64_t size = made.traced.as<int64_t>()[0];
  if (premises_.raises_counts && size < 2 && guess >= 2) {
    size = 2;
    has_guessed_ = true;
  }
  count->observation = observations.size() - 1;
  return made.sizes.emplace_back(symbols_->add_count(size, next_symbol_is_open()));
}

std::vector<Value> Graph::call(Subprogram subprogram, const std::vector<Value>& operands,
                               const std::optional<std::vector<TensorType>>& likely_results) {
  std::optional<Bytes> guess;
  if (likely_results) {
    std::vector<int64_t> list;
    for (const TensorType& type : *likely_results) append_type(list, type.dtype, type.shape);
    guess = bytes_of(list);
  }
  subprogram.name = layer_names_[layer_];
  Observation& made =
      stop_at({.subprogram = std::make_shared<const Subprogram>(std::move(subprogram))}, operands, guess);
  const std::span<const int64_t> list = made.traced.as<int64_t>();
  // What is made from a selection may be as empty as that.
  const bool gives_counts = std::ranges::any_of(operands, [](Value x) { return x.dims().has_count(); });
  const auto next = [&](bool is_size) {
    if (made.sizes.size() == list.size()) fail(Code::internal, "tracing a method again took another course");
    int64_t size = list[made.sizes.size()];
    const bool open = is_size && next_symbol_is_open();
    if (!gives_counts) return made.sizes.emplace_back(symbols_->add(size, open));
    if (open && size == 0 && premises_.raises_counts) {
      size = guessed_count;
      has_guessed_ = true;
    }
    return made.sizes.emplace_back(symbols_->add_count(size, open));
  };
  std::vector<Value> results;
  while (made.sizes.size() < list.size()) {
    OpenType type(static_cast<DType>(next(false).hint()));
    for (int64_t axes = next(false).hint(); axes > 0; --axes) type.shape.push_back(next(true));
    made.results.push_back(&*results.emplace_back(add(result_op, {}, type)));
  }
  return results;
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

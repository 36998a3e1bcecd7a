#include "session/family.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace sprat {
namespace {

std::span<const std::byte> contents_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), tensor.bytes()};
}

// The planner checks what it lays out itself. This is what a plan keeps besides.
void check_kept_bytes(Graph& graph) {
  std::vector<bool> counted(graph.node_count());
  size_t bytes = 0;
  const auto count_constant = [&](Value value) {
    if (!value.is_constant() || value.is(constant_op) || counted[value->id]) return;
    counted[value->id] = true;
    bytes += value.type().bytes();
  };
  for (const Value value : graph.schedule()) {
    if (!value.is_constant()) std::ranges::for_each(value->inputs, count_constant);
  }
  std::ranges::for_each(graph.outputs, count_constant);
  for (const State& state : graph.states) bytes += state.before.type().bytes();
  if (bytes > graph.limits().max_bytes) {
    fail(Code::limit_exceeded, "the model's state and computed constants take {} bytes, and the limit is {}",
         bytes, graph.limits().max_bytes);
  }
}

}  // namespace

bool bind_symbols(Symbols& symbols, std::span<const Observation> observations, std::span<const Tensor> inputs,
                  std::span<const Bytes> observed) {
  size_t symbol = 0;
  for (const Tensor& input : inputs) {
    for (const int64_t size : input.shape()) {
      if (!symbols.bind(symbol++, size)) return false;
    }
  }
  for (size_t i = 0; i < std::min(observed.size(), observations.size()); ++i) {
    if (!observations[i].admits(symbols, observed[i].as<std::byte>())) return false;
  }
  return true;
}

Family::Family(TraceKey key, std::unique_ptr<Graph> optimized, const Workshop& workshop)
    : key_(std::move(key)),
      workshop_(workshop),
      symbols_(optimized->symbols()),
      observations_(optimized->observations),
      graph_(std::move(optimized)),
      parts_(observations_.size() + 1) {
  symbols_->freeze();
  check_kept_bytes(*graph_);
  std::vector<Segment> segments = segments_of(*graph_);
  for (size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    part.sources = segments[i].sources;
    part.symbols = i < observations_.size() ? observations_[i].first_symbol : symbols_->count();
    part.inputs.resize(part.sources.size());
    part.planner.emplace(*graph_, std::move(segments[i]), workshop.target, workshop.weights);
  }
}

bool Family::admits(size_t method, std::span<const Tensor> inputs, std::span<const Bytes> observed) {
  const auto is_like = [](const Tensor& input, const TensorType& type) {
    return input.dtype() == type.dtype && input.shape().rank() == type.shape.rank();
  };
  return method == key_.method && std::ranges::equal(inputs, key_.types, is_like) &&
         bind_symbols(*symbols_, observations_, inputs, observed);
}

void Family::bind(Part& part) {
  const auto found = std::ranges::find_if(part.plans, [&](const BoundPlan& bound) {
    for (size_t i = part.symbols; i-- > 0;) {
      if (bound.symbols[i] != symbols_->value(i)) return false;
    }
    return true;
  });
  if (found != part.plans.end()) return part.plans.splice(part.plans.begin(), part.plans, found);

  const Stopwatch watch;
  const size_t choices = part.planner->choices();
  BoundPlan fresh = {.loaded = workshop_.machine.load(part.planner->bind(), *graph_)};
  for (size_t i = 0; i < part.symbols; ++i) fresh.symbols.push_back(symbols_->value(i));
  if (part.planner->choices() != choices) {
    has_chosen_ = true;
    part.plans.clear();
    // A first choice belongs to the plan that was counted when it was traced.
    if (choices > 0) ++workshop_.spent.plans;
    workshop_.spent.planning_ns += watch.ns();
  } else {
    ++workshop_.spent.bindings;
    workshop_.spent.binding_ns += watch.ns();
  }
  if (!part.plans.empty() && part.plans.size() >= workshop_.limits.max_cached_plans) part.plans.pop_back();
  part.plans.push_front(std::move(fresh));
}

void Family::run(Part& part, std::span<const Tensor> inputs, Runner& runner) {
  if (&part == parts_.data()) return runner.run(part.plans.front().loaded, inputs, part.outputs);
  for (size_t i = 0; i < part.sources.size(); ++i) {
    const auto& [segment, index] = part.sources[i];
    const Tensor& source = segment ? parts_[*segment].outputs.tensors[index] : inputs[index];
    part.inputs[i] = Tensor::borrow(source.dtype(), source.shape(), source.data());
  }
  runner.run(part.plans.front().loaded, part.inputs, part.outputs);
}

bool Family::prepare(std::span<const Tensor> inputs, Runner& runner) {
  has_chosen_ = false;
  double operations = 0;
  for (observed_ = 0;;) {
    Part& part = parts_[observed_];
    bind(part);
    operations += part.plans.front().loaded.plan.operations;
    check_operations(operations, workshop_.limits);
    if (observed_ == observations_.size()) return true;
    run(part, inputs, runner);
    if (!observations_[observed_++].admits(*symbols_, contents_of(part.outputs.tensors[0]))) return false;
  }
}

std::vector<Bytes> Family::observed() const {
  std::vector<Bytes> copies;
  for (const Part& part : std::span(parts_).first(observed_))
    copies.push_back(Bytes::copy_of(part.outputs.tensors[0].data(), part.outputs.tensors[0].bytes()));
  return copies;
}

std::span<const Tensor> Family::finish(std::span<const Tensor> inputs, Runner& runner) {
  run(parts_.back(), inputs, runner);
  return parts_.back().outputs.tensors;
}

void Family::shed_graph() {
  if (!graph_) return;
  for (size_t symbol = 0; symbol < symbols_->count(); ++symbol) {
    if (!symbols_->is_pinned(symbol)) return;
  }
  for (Part& part : parts_) part.planner.reset();
  graph_.reset();
}

Plan Family::describe() {
  Plan whole;
  for (Part& part : parts_) {
    // The plan that runs must be of the choice that is described.
    part.plans.clear();
    bind(part);
    Plan plan = part.plans.front().loaded.plan;
    part.planner->describe(plan);
    const int earlier = static_cast<int>(whole.step_infos.size());
    for (ArenaBlock block : plan.blocks) {
      block.first_step += earlier;
      block.last_step += earlier;
      whole.blocks.push_back(block);
    }
    std::ranges::move(plan.step_infos, std::back_inserter(whole.step_infos));
    std::ranges::move(plan.constants, std::back_inserter(whole.constants));
    whole.arena_bytes = std::max(whole.arena_bytes, plan.arena_bytes);
    whole.scratch_bytes = std::max(whole.scratch_bytes, plan.scratch_bytes);
  }
  return whole;
}

}  // namespace sprat

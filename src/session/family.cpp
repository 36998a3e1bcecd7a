#include "session/family.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "session/subprogram_runner.h"

namespace sprat {
namespace {

// The planner checks what it lays out itself. This is what a plan keeps besides.
void check_kept_bytes(Graph& graph) {
  std::vector<bool> counted(graph.node_count());
  uint64_t bytes = 0;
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

Family::Family(TraceKey key, std::unique_ptr<Graph> optimized, const Workshop& workshop,
               const std::string& scope)
    : key_(std::move(key)),
      workshop_(workshop),
      symbols_(optimized->symbols()),
      observations_(optimized->observations),
      graph_(std::move(optimized)),
      parts_(observations_.size() + 1) {
  // Parsing a large file has touched pages all over it, which would stay beside the weights as they are
  // packed.
  constexpr size_t large_file = size_t{64} << 20;
  for (const Bytes& file : workshop.files) {
    if (file.size() >= large_file) file.release_pages();
  }
  symbols_->freeze();
  check_kept_bytes(*graph_);
  std::vector<Segment> segments = segments_of(*graph_);
  for (size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    part.sources = segments[i].sources;
    part.stop_position = segments[i].stop_position;
    part.inputs.resize(part.sources.size());
    part.outputs.needs_spares = graph_->is_body && i == observations_.size();
    part.planner.emplace(*graph_, std::move(segments[i]), workshop.target, workshop.weights,
                         &workshop.machine.pool());
    part.sizes = part.planner->open_sizes();
    if (i < observations_.size() && observations_[i].subprogram)
      part.subprogram = std::make_unique<SubprogramRunner>(observations_[i].subprogram, workshop, scope);
  }
}

Family::~Family() = default;

bool Family::admits(size_t method, std::span<const Tensor> inputs, std::span<const Bytes> observed) {
  const auto is_like = [](const Tensor& input, const TensorType& type) {
    return input.dtype() == type.dtype && input.shape().rank() == type.shape.rank();
  };
  return method == key_.method && std::ranges::equal(inputs, key_.types, is_like) &&
         bind_symbols(*symbols_, observations_, inputs, observed);
}

// Returns whether it had to choose kernels, and so may have read the model's file.
bool Family::bind(Part& part) {
  const auto found = std::ranges::find_if(part.plans, [&](const BoundPlan& bound) {
    return std::ranges::equal(bound.sizes, part.sizes, {}, {}, &Dim::hint);
  });
  if (found != part.plans.end()) {
    part.plans.splice(part.plans.begin(), part.plans, found);
    return false;
  }

  const Stopwatch watch;
  const size_t choices = part.planner->choices();
  BoundPlan fresh = {.loaded = workshop_.machine.load(part.planner->bind(), *graph_)};
  for (const Dim size : part.sizes) fresh.sizes.push_back(size.hint());
  if (part.planner->choices() != choices) {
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
  return part.planner->choices() != choices;
}

void Family::run(Part& part, std::span<const Tensor> inputs, Runner& runner) {
  if (&part == parts_.data()) return runner.run(part.plans.front().loaded, inputs, part.outputs);
  for (size_t i = 0; i < part.sources.size(); ++i) {
    using enum Segment::Source::Kind;
    const auto& [kind, segment, index] = part.sources[i];
    const Tensor& source = kind == input    ? inputs[index]
                           : kind == output ? parts_[segment].outputs.tensors[index]
                                            : parts_[segment].subprogram->results()[index];
    // Only a branch's result may be forwarded to the caller, and so outlive this call.
    const bool is_shared =
        kind == result && observations_[segment].subprogram->kind == Subprogram::Kind::branch;
    part.inputs[i] = is_shared ? source : Tensor::borrow(source.dtype(), source.shape(), source.data());
  }
  runner.run(part.plans.front().loaded, part.inputs, part.outputs);
}

std::span<const std::byte> Family::seen_after(const Part& part) const {
  if (part.subprogram) return part.subprogram->result_types();
  const Tensor& value = part.outputs.tensors[0];
  return {static_cast<const std::byte*>(value.data()), value.bytes()};
}

bool Family::prepare(std::span<const Tensor> inputs, Runner& runner) {
  operations_ = 0;
  bool has_chosen = false;
  bool admitted = true;
  for (observed_ = 0; admitted;) {
    Part& part = parts_[observed_];
    has_chosen |= bind(part);
    operations_ += part.plans.front().loaded.plan.operations;
    check_operations(operations_, workshop_.limits);
    if (observed_ == observations_.size()) break;
    run(part, inputs, runner);
    if (part.subprogram) {
      runner.run_step(observations_[observed_].subprogram->name, [this, &part] {
        operations_ +=
            part.subprogram->run(std::span(part.outputs.tensors).first(observations_[observed_].operands));
      });
    }
    admitted = observations_[observed_++].admits(*symbols_, seen_after(part));
  }
  if (has_chosen) std::ranges::for_each(workshop_.files, &Bytes::release_pages);
  return admitted;
}

std::vector<Bytes> Family::observed() const {
  std::vector<Bytes> copies;
  for (const Part& part : std::span(parts_).first(observed_))
    copies.push_back(Bytes::copy_of(seen_after(part).data(), seen_after(part).size()));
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
  for (size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    // The plan that runs must be of the choice that is described.
    part.plans.clear();
    part.planner->forget_layout();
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
    if (part.subprogram) {
      const Subprogram& subprogram = *observations_[i].subprogram;
      const char* kind = subprogram.kind == Subprogram::Kind::loop ? "loop" : "branch";
      whole.step_infos.push_back(
          {.name = subprogram.name, .kernel = kind, .stages = {{part.stop_position, kind}}, .tasks = 1});
    }
    std::ranges::move(plan.constants, std::back_inserter(whole.constants));
    whole.arena_bytes = std::max(whole.arena_bytes, plan.arena_bytes);
    whole.scratch_bytes = std::max(whole.scratch_bytes, plan.scratch_bytes);
  }
  return whole;
}

}  // namespace sprat

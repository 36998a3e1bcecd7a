#include "session/plan_cache.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "passes/optimize.h"

namespace sprat {
namespace {

// Returns whether a symbol that was open has been pinned, and marks it as fixed.
bool fix_pinned_symbols(const Graph& graph, std::vector<bool>& fixed) {
  const Symbols& symbols = *graph.symbols();
  fixed.resize(std::max(fixed.size(), symbols.count()));
  // Some of what is observed is never open, such as the ranks of a sub-program's results.
  for (const Observation& stop : graph.observations) {
    for (size_t i = 0; i < stop.sizes.size(); ++i) {
      if (!stop.sizes[i].is_open()) fixed[stop.first_symbol + i] = true;
    }
  }
  bool any = false;
  for (size_t i = 0; i < symbols.count(); ++i) {
    if (fixed[i] || !symbols.is_pinned(i)) continue;
    fixed[i] = true;
    any |= symbols.value(i) > 1;
  }
  return any && graph.has_open_nodes();
}

}  // namespace

std::unique_ptr<Graph> PlanCache::trace(const TraceKey& key) const {
  auto graph = std::make_unique<Graph>(workshop_.limits, key.premises);
  if (!trace_into(*graph, key)) fail(Code::internal, "tracing a method again took another course");
  return graph;
}

// Returns false if the graph ends early, at a value that the key neither has nor lets it guess.
bool PlanCache::trace_into(Graph& graph, const TraceKey& key) const {
  graph.is_body = !scope_.empty();
  for (const TensorType& type : key.types) {
    Dims dims;
    for (const int64_t size : type.shape) dims.push_back(graph.symbol(size));
    graph.input({type.dtype, dims});
  }
  bool is_whole = true;
  try {
    tracers_[key.method](graph);
  } catch (const NeedsValue&) {
    is_whole = false;
    graph.outputs.clear();
    for (State& state : graph.states) state.after = {};
  }
  for (State& state : graph.states) {
    if (state.after && state.after.type().bytes() != state.before.type().bytes()) {
      fail(Code::unsupported, "state '{}' changes its shape from {} to {}", printable(state.key),
           state.before.shape(), state.after.shape());
    }
    state.key.insert(0, scope_);
  }
  return is_whole;
}

// A dimension is open if the file says so, or once it has had two sizes. The others stay fixed, so that all
// that follows from them is computed once.
TraceKey PlanCache::key_for(size_t method, std::span<const Tensor> inputs, std::vector<Bytes> observed) {
  TraceKey key = {method, {}, {.observed = std::move(observed), .subprograms = true}};
  History& history = histories_[method];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape();
    if (i == history.size()) history.push_back(shape);
    if (history[i].rank() != shape.rank()) history[i] = shape;
    key.types.push_back({inputs[i].dtype(), shape});
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (history[i][axis] != shape[axis]) history[i][axis] = -1;
      key.premises.fixed.push_back(history[i][axis] >= 0);
    }
  }
  return key;
}

// Sizes are mostly pinned by a model's first steps, as by a picture's scaling. Tracing only those finds that
// out for a small part of the cost of a whole trace.
void PlanCache::fix_early_pins(TraceKey& key) const {
  constexpr size_t first_nodes = 256;
  if (!scope_.empty() || std::ranges::count(key.premises.fixed, false) == 0) return;
  Limits limits = workshop_.limits;
  limits.max_nodes = std::min(limits.max_nodes, first_nodes);
  Graph start(limits, key.premises);
  try {
    trace_into(start, key);
  } catch (const Failure&) {  // The limit, or what the whole trace will report.
  }
  const size_t input_symbols = key.premises.fixed.size();
  fix_pinned_symbols(start, key.premises.fixed);
  key.premises.fixed.resize(input_symbols);
}

// Returns false, and adds none, if it fails after a guess.
bool PlanCache::add_family(std::list<Family>& families, TraceKey key, bool& partial) {
  // A graph that ends up good for one size is better traced for it: what follows from that size is then
  // constant.
  constexpr int most_traces = 3;
  for (int traces = 1;; ++traces) {
    auto graph = std::make_unique<Graph>(workshop_.limits, key.premises);
    std::vector<bool> fixed = key.premises.fixed;
    const auto is_final = [&] {
      return partial || traces == most_traces || !fix_pinned_symbols(*graph, fixed);
    };
    bool done = false;
    try {
      partial = !trace_into(*graph, key);
      if (is_final()) {
        optimize(*graph, {});
        ++graphs_;
        done = is_final();
      }
    } catch (const Failure&) {
      if (graph->has_guessed()) return false;
      throw;
    }
    if (done) {
      families.emplace_back(std::move(key), std::move(graph), workshop_, scope_);
      return true;
    }
    key.premises.fixed = std::move(fixed);
  }
}

// Tries the premises that give the most general graph first. The last make up nothing.
void PlanCache::add_admitting_family(std::list<Family>& families, TraceKey key,
                                     std::span<const Tensor> inputs, bool& partial) {
  fix_early_pins(key);
  for (const bool raises_counts : {true, false}) {
    if (!raises_counts && key.premises.observed.empty()) break;
    key.premises.guesses = Guesses::sizes;
    key.premises.raises_counts = raises_counts;
    if (add_family(families, key, partial) &&
        families.back().admits(key.method, inputs, key.premises.observed))
      return;
    families.clear();
  }
  key.premises.guesses = Guesses::none;
  key.premises.raises_counts = false;
  add_family(families, std::move(key), partial);
}

Family& PlanCache::prepare(size_t method, std::span<const Tensor> inputs, Runner& runner) {
  // Two graphs may round a float differently, and so disagree on a value that lies on a threshold.
  constexpr int most_disagreements = 8;
  int disagreements = 0;
  size_t traced_nodes = 0;
  std::vector<Bytes> observed;
  for (;;) {
    auto family =
        std::ranges::find_if(families_, [&](Family& each) { return each.admits(method, inputs, observed); });
    bool partial = false;
    std::list<Family> fresh;
    if (family == families_.end()) {
      const Stopwatch watch;
      add_admitting_family(fresh, key_for(method, inputs, observed), inputs, partial);
      ++workshop_.spent.plans;
      workshop_.spent.planning_ns += watch.ns();
      family = fresh.begin();
      // Each guess that a guard then refuses costs a whole graph.
      if (family->graph()->has_guessed()) traced_nodes += family->graph()->node_count();
      family->graph()->count_tracing(traced_nodes);
    }
    const bool ready = family->prepare(inputs, runner);
    if (ready && !partial) {
      families_.splice(families_.begin(), fresh.empty() ? families_ : fresh, family);
      return *family;
    }
    const size_t known = observed.size();
    observed = family->observed();
    if (observed.size() <= known && ++disagreements == most_disagreements)
      fail(Code::invalid_input,
           "a shape or a branch hangs on the last bit of a float, and has no steady value");
  }
}

void PlanCache::trim() {
  families_.front().shed_graph();
  if (families_.size() <= std::max<size_t>(workshop_.limits.max_cached_plans, 1)) return;
  while (families_.size() > std::max<size_t>(workshop_.limits.max_cached_plans, 1)) families_.pop_back();
  workshop_.weights.drop_unused();
}

}  // namespace sprat

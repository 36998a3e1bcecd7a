#include "sprat/session.h"

#include <algorithm>
#include <list>

#include "api/check_inputs.h"
#include "api/describe.h"
#include "api/machine.h"
#include "api/model_impl.h"
#include "api/monitors.h"
#include "base/cpu.h"
#include "passes/optimize.h"

namespace sprat {
namespace {

constexpr int most_threads = 1024;

Target target_for(const SessionOptions& options) {
  const Cpu& cpu = this_cpu();
  const Isa isa = options.isa.value_or(cpu.isas.back());
  if (std::ranges::count(cpu.isas, isa) == 0) {
    std::string names;
    for (const Isa offered : cpu.isas) names += (names.empty() ? "" : ", ") + std::string(name_of(offered));
    fail(Code::invalid_option, "this CPU ({}) cannot run {}. It can run: {}", cpu.name, name_of(isa), names);
  }
  if (options.threads < 0 || options.threads > most_threads) {
    fail(Code::invalid_option, "threads must be from 1 to {}, or 0 for the default, not {}", most_threads,
         options.threads);
  }
  if ((options.trace.begin == nullptr) != (options.trace.end == nullptr))
    fail(Code::invalid_option, "set both trace hooks or neither");
  return {isa, cpu_has_byte_permute(), options.threads == 0 ? cpu.threads : options.threads, cpu.l1_bytes,
          cpu.l2_bytes};
}

TensorType type_of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

void leave_states_alone(Graph& graph) {
  for (State& state : graph.states) state.after = {};
}

// The planner checks what it lays out itself. This is what a plan keeps besides.
void check_kept_bytes(const Graph& graph, std::span<const Value> order) {
  std::vector<bool> counted(graph.node_count());
  size_t bytes = 0;
  const auto count_constant = [&](Value value) {
    if (!value.is_constant() || value.is(constant_op) || counted[value->id]) return;
    counted[value->id] = true;
    bytes += value.type().bytes();
  };
  for (const Value value : order) {
    if (!value.is_constant()) std::ranges::for_each(value->inputs, count_constant);
  }
  std::ranges::for_each(graph.outputs, count_constant);
  for (const State& state : graph.states) bytes += state.before.type().bytes();
  if (bytes > graph.limits().max_bytes) {
    fail(Code::limit_exceeded, "the model's state and computed constants take {} bytes, and the limit is {}",
         bytes, graph.limits().max_bytes);
  }
}

// What a plan is good for: a method, its inputs' types, and the values that its shapes and branches depended
// on.
struct PlanKey {
  size_t method = 0;
  std::vector<TensorType> types;
  std::vector<Bytes> observed;
};

struct CachedPlan {
  PlanKey key;
  bool partial = false;  // Its one output is the next value to observe.
  LoadedPlan loaded;
};

}  // namespace

struct Session::Impl {
  Impl(std::shared_ptr<Model::Impl> shared, const SessionOptions& options)
      : model(std::move(shared)),
        target(target_for(options)),
        hooks(options.trace),
        machine(target.threads, options.seed) {}

  const std::string& source() const { return model->imported.info.source; }

  // The method's graph as imported. If `partial` is set, it ends at a value that must be observed.
  std::unique_ptr<Graph> trace(const PlanKey& key, bool& partial) const {
    auto graph = std::make_unique<Graph>(model->request.limits, key.observed);
    for (const TensorType& type : key.types) graph->input(type);
    try {
      model->imported.tracers[key.method](*graph);
    } catch (const NeedsValue& needs) {
      partial = true;
      graph->outputs = {needs.value};
      leave_states_alone(*graph);
    }
    return graph;
  }

  std::unique_ptr<Graph> trace(const PlanKey& key) const {
    bool partial = false;
    return trace(key, partial);
  }

  void run_passes(Graph& graph) const { optimize(graph, {}); }

  LoadedPlan plan(Graph& optimized) {
    const std::vector<Value> order = optimized.schedule();
    check_operations(order, optimized.limits());
    check_kept_bytes(optimized, order);
    LoadedPlan loaded = machine.load(make_plan(optimized, target, model->weights), optimized);
    model->request.file.release_pages();
    for (const Bytes& file : model->request.data_files) file.release_pages();
    return loaded;
  }

  CachedPlan& find_or_plan(size_t method, std::span<const Tensor> inputs,
                           const std::vector<Bytes>& observed) {
    const auto found = std::ranges::find_if(plans, [&](const CachedPlan& cached) {
      return cached.key.method == method && std::ranges::equal(cached.key.types, inputs, {}, {}, type_of) &&
             std::ranges::equal(cached.key.observed, observed, {}, &Bytes::text, &Bytes::text);
    });
    if (found != plans.end()) {
      plans.splice(plans.begin(), plans, found);
      return plans.front();
    }
    CachedPlan fresh = {.key = {method, {}, observed}};
    for (const Tensor& input : inputs) fresh.key.types.push_back(type_of(input));
    const std::unique_ptr<Graph> graph = trace(fresh.key, fresh.partial);
    run_passes(*graph);
    fresh.loaded = plan(*graph);
    plans.push_front(std::move(fresh));
    return plans.front();
  }

  // The plan that finishes the method for these inputs, after running any that must come before it.
  CachedPlan& prepare(std::span<const Tensor> inputs, std::string_view method_name) {
    const size_t method = model->method_index(method_name);
    const MethodInfo& info = model->imported.info.methods[method];
    if (info.blocker) throw Failure(*info.blocker);
    check_inputs(info, inputs);
    for (std::vector<Bytes> observed;;) {
      CachedPlan& cached = find_or_plan(method, inputs, observed);
      most_observed = std::max(most_observed, observed.size());
      // The inputs may be the last call's outputs, so its plan must outlive this call.
      evict(cached);
      if (!cached.partial) return cached;
      machine.run(cached.loaded, inputs, nullptr);
      const Tensor& value = cached.loaded.outputs[0];
      observed.push_back(Bytes::copy_of(value.data(), value.bytes()));
    }
  }

  // The plans that lead up to a call's last one come on top, or each call would push out its own.
  void evict(const CachedPlan& in_use) {
    for (auto next = plans.end();
         plans.size() - std::min(plans.size(), most_observed) > model->request.limits.max_cached_plans &&
         next != plans.begin();) {
      if (--next; &*next != &in_use && &*next != last_run) next = plans.erase(next);
    }
  }

  std::shared_ptr<Model::Impl> model;
  Target target;
  TraceHooks hooks;
  Machine machine;
  std::list<CachedPlan> plans;  // The most recently used first.
  const CachedPlan* last_run = nullptr;
  size_t most_observed = 0;  // By one call.
};

Session::Session(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

Result<Session> Session::create(const Model& model, const SessionOptions& options) {
  return guarded({}, [&] { return Session(std::make_unique<Impl>(Model::Impl::shared(model), options)); });
}

Result<std::span<const Tensor>> Session::run(std::span<const Tensor> inputs, std::string_view method) {
  return guarded(impl_->source(), [&] {
    CachedPlan& cached = impl_->prepare(inputs, method);
    Tracing tracing(impl_->hooks, cached.loaded.plan);
    impl_->machine.run(cached.loaded, inputs, impl_->hooks.begin != nullptr ? &tracing : nullptr);
    impl_->last_run = &cached;
    return std::span<const Tensor>(cached.loaded.outputs);
  });
}

void Session::reset_state() { impl_->machine.reset_states(); }

Result<PlanInfo> Session::describe(std::span<const Tensor> inputs, std::string_view method) {
  return guarded(impl_->source(), [&] {
    const CachedPlan& cached = impl_->prepare(inputs, method);
    const std::unique_ptr<Graph> graph = impl_->trace(cached.key);
    GraphInfo imported = describe_graph(*graph);
    impl_->run_passes(*graph);
    PlanInfo info = describe_plan(*graph, cached.loaded.plan, impl_->target);
    info.imported = std::move(imported);
    return info;
  });
}

Result<RunTimes> Session::profile(std::span<const Tensor> inputs, std::string_view method) {
  return guarded(impl_->source(), [&] {
    LoadedPlan& loaded = impl_->prepare(inputs, method).loaded;
    Timing timing(loaded.plan, threads());
    impl_->machine.run(loaded, inputs, &timing);
    return timing.times();
  });
}

Result<std::vector<Tensor>> Session::observe(std::span<const Tensor> inputs, std::span<const int> nodes,
                                             std::string_view method) {
  return guarded(impl_->source(), [&] {
    const std::unique_ptr<Graph> graph = impl_->trace(impl_->prepare(inputs, method).key);
    impl_->run_passes(*graph);
    const std::vector<Value> order = graph->schedule();
    graph->outputs.clear();
    leave_states_alone(*graph);
    for (const int node : nodes) {
      if (node < 0 || static_cast<size_t>(node) >= order.size())
        fail(Code::invalid_option, "there is no node {}", node);
      graph->outputs.push_back(order[node]);
    }
    LoadedPlan loaded = impl_->plan(*graph);
    impl_->machine.run(loaded, inputs, nullptr);
    return std::move(loaded.outputs);
  });
}

Isa Session::isa() const { return impl_->target.isa; }
int Session::threads() const { return impl_->target.threads; }

}  // namespace sprat

#include "sprat/session.h"

#include <algorithm>

#include "api/check_inputs.h"
#include "api/describe.h"
#include "api/model_impl.h"
#include "base/cpu.h"
#include "base/stopwatch.h"
#include "base/system.h"
#include "passes/optimize.h"
#include "session/hooked_runner.h"
#include "session/monitors.h"
#include "session/plan_cache.h"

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
  const bool fp16 = options.fp16 && isa >= Isa::neon && arm_features().fp16;
  return {isa,          cpu_has_byte_permute(), options.threads == 0 ? cpu.threads : options.threads,
          cpu.l1_bytes, cpu.l2_bytes,           fp16};
}

std::vector<Bytes> files_of(const ImportRequest& request) {
  std::vector<Bytes> files = request.data_files;
  files.push_back(request.file);
  return files;
}

class TimedRunner final : public Runner {
 public:
  TimedRunner(Machine& machine, int threads) : machine_(machine), threads_(threads) {}

  void run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs) override {
    Timing timing(loaded.plan, threads_);
    machine_.run(loaded, inputs, outputs, &timing);
    timing.add_to(times);
    step_names.insert(step_names.end(), loaded.plan.step_names->begin(), loaded.plan.step_names->end());
  }

  void run_step(const std::string& name, const std::function<void()>& step) override {
    step_names.push_back(name);
    const Stopwatch watch;
    step();
    const int64_t ns = watch.ns();
    times.tasks.push_back({static_cast<int>(times.step_ns.size()), 0, times.total_ns, times.total_ns + ns});
    times.step_ns.push_back(ns);
    times.stage_ns.push_back({ns});
    times.total_ns += ns;
  }

  RunTimes times;
  std::vector<std::string> step_names;

 private:
  Machine& machine_;
  int threads_;
};

}  // namespace

struct Session::Impl {
  Impl(std::shared_ptr<Model::Impl> shared, const SessionOptions& options)
      : model(std::move(shared)),
        target(target_for(options)),
        hooks(options.trace),
        machine(target.threads, options.seed),
        files(files_of(model->request)),
        plans(model->imported.tracers, workshop()) {
    const std::vector<MethodInfo>& methods = model->imported.info.methods;
    for (size_t i = 0; i < methods.size(); ++i) plans.declare(i, methods[i].inputs);
  }

  const std::string& source() const { return model->imported.info.source; }
  Workshop workshop() { return {target, *model->weights, machine, model->request.limits, spent, files}; }

  Family& prepare(std::span<const Tensor> inputs, std::string_view method_name, Runner& runner) {
    const size_t method = model->method_index(method_name);
    const MethodInfo& info = model->imported.info.methods[method];
    if (info.blocker) throw Failure(*info.blocker);
    check_inputs(info, inputs);
    return plans.prepare(method, inputs, runner);
  }

  // Goes through a family's segments again, for inputs that it has served.
  static void prepare_again(Family& family, std::span<const Tensor> inputs, Runner& runner) {
    if (!family.admits(family.key().method, inputs, {}) || !family.prepare(inputs, runner))
      fail(Code::invalid_input, "a shape or a branch differs between two runs of the same inputs");
  }

  std::shared_ptr<Model::Impl> model;
  Target target;
  TraceHooks hooks;
  Machine machine;
  Preparation spent;
  std::vector<Bytes> files;
  PlanCache plans;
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
    HookedRunner runner(impl_->machine, impl_->hooks);
    const std::span<const Tensor> outputs = impl_->prepare(inputs, method, runner).finish(inputs, runner);
    impl_->plans.trim();
    return outputs;
  });
}

void Session::reset_state() { impl_->machine.reset_states(); }

Result<PlanInfo> Session::describe(std::span<const Tensor> inputs, std::string_view method) {
  return guarded(impl_->source(), [&] {
    HookedRunner runner(impl_->machine);
    Family* family = &impl_->prepare(inputs, method, runner);
    const TraceKey& key = family->key();
    std::unique_ptr<Graph> graph = impl_->plans.trace(key);
    if (!bind_symbols(*graph->symbols(), graph->observations, inputs, family->observed()))
      fail(Code::internal, "a graph does not admit the sizes that it has served");
    graph->symbols()->freeze();
    for (const Value node : graph->schedule()) graph->bind(node);
    GraphInfo imported = describe_graph(*graph);

    std::optional<Family> twin;
    if (family->graph() == nullptr) {
      if (graph->has_open_nodes()) graph = impl_->plans.trace(key);
      optimize(*graph, {});
      family = &twin.emplace(key, std::move(graph), impl_->workshop());
      Impl::prepare_again(*family, inputs, runner);
    }
    const Plan plan = family->describe();
    PlanInfo info = describe_plan(*family->graph(), plan, impl_->target);
    info.imported = std::move(imported);
    impl_->plans.trim();
    return info;
  });
}

Result<RunTimes> Session::profile(std::span<const Tensor> inputs, std::string_view method,
                                  std::vector<std::string>* step_names) {
  return guarded(impl_->source(), [&] {
    HookedRunner untimed(impl_->machine);
    Family& family = impl_->prepare(inputs, method, untimed);
    TimedRunner timed(impl_->machine, threads());
    Impl::prepare_again(family, inputs, timed);
    family.finish(inputs, timed);
    impl_->plans.trim();
    if (step_names != nullptr) *step_names = std::move(timed.step_names);
    return std::move(timed.times);
  });
}

Result<std::vector<Tensor>> Session::observe(std::span<const Tensor> inputs, std::span<const int> nodes,
                                             std::string_view method) {
  return guarded(impl_->source(), [&] {
    HookedRunner runner(impl_->machine);
    const TraceKey& key = impl_->prepare(inputs, method, runner).key();
    std::unique_ptr<Graph> graph = impl_->plans.trace(key);
    optimize(*graph, {});
    const std::vector<Value> order = graph->schedule();
    graph->outputs.clear();
    for (State& state : graph->states) state.after = {};
    for (const int node : nodes) {
      if (node < 0 || static_cast<size_t>(node) >= order.size())
        fail(Code::invalid_option, "there is no node {}", node);
      graph->outputs.push_back(order[node]);
    }
    Family watcher(key, std::move(graph), impl_->workshop());
    Impl::prepare_again(watcher, inputs, runner);
    const std::span<const Tensor> values = watcher.finish(inputs, runner);
    impl_->plans.trim();
    return std::vector<Tensor>(values.begin(), values.end());
  });
}

bool Session::fp16() const { return impl_->target.fp16; }
Isa Session::isa() const { return impl_->target.isa; }
int Session::threads() const { return impl_->target.threads; }
Preparation Session::preparation() const { return impl_->spent; }

}  // namespace sprat

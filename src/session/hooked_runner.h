#pragma once

#include "session/family.h"
#include "session/monitors.h"

namespace sprat {

// Runs each plan between the caller's trace hooks, if there are any.
class HookedRunner final : public Runner {
 public:
  explicit HookedRunner(Machine& machine, const TraceHooks& hooks = {}) : machine_(machine), hooks_(hooks) {}

  void run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs) override {
    Tracing tracing(hooks_, loaded.plan);
    machine_.run(loaded, inputs, outputs, hooks_.begin != nullptr ? &tracing : nullptr);
  }

  void run_step(const std::string& name, const std::function<void()>& step) override {
    if (hooks_.begin == nullptr) return step();
    hooks_.begin(hooks_.context, name.c_str());
    const std::unique_ptr<void, void (*)(void*)> end(&hooks_, [](void* own) {
      const auto& hooks = *static_cast<const TraceHooks*>(own);
      hooks.end(hooks.context);
    });
    step();
  }

 private:
  Machine& machine_;
  TraceHooks hooks_;
};

}  // namespace sprat

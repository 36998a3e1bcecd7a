#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sprat/cpu.h"
#include "sprat/model.h"
#include "sprat/plan_info.h"
#include "sprat/tensor.h"

namespace sprat {

// Called on the running thread around each step, for system tracers such as ATrace. Set both or neither.
struct TraceHooks {
  void (*begin)(void* context, const char* step_name) = nullptr;
  void (*end)(void* context) = nullptr;
  void* context = nullptr;
};

struct SessionOptions {
  int threads = 0;         // 0: `this_cpu().threads`.
  std::optional<Isa> isa;  // The default is the best that the CPU has.
  TraceHooks trace;
  // For the random operators to which the model gives no seed. By default, no two sessions draw alike.
  std::optional<uint64_t> seed;
  // Lets float convolutions and linear layers use fp16 arithmetic, on Arm cores that have it. It keeps about
  // three digits, and a value beyond 65504 becomes NaN. Other CPUs stay in float32.
  bool fp16 = false;
};

// What a session has spent so far on getting ready to run. Planning is tracing, optimising, choosing kernels
// and packing weights, once for a whole family of shapes. Binding fits a plan to the sizes of one call.
struct Preparation {
  int64_t plans = 0;
  int64_t planning_ns = 0;
  int64_t bindings = 0;
  int64_t binding_ns = 0;
};

// Runs a model. It owns the threads, the working memory and the model's state, such as a key-value cache, and
// serves one caller at a time. Sessions of one model share its packed weights.
//
// Wherever a method is named, an empty name means `forward`, or else the first method.
class Session {
 public:
  static Result<Session> create(const Model& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // The first call with new input shapes plans; later ones allocate nothing. The outputs belong to the
  // session and are valid until its next call; a copy of such a Tensor stays valid, and the session then uses
  // other memory. After a failure the session is still usable.
  Result<std::span<const Tensor>> run(std::span<const Tensor> inputs, std::string_view method = {});
  Result<std::span<const Tensor>> run(const Tensor& input) { return run(std::span(&input, 1)); }

  // Puts the model's state back to its initial values.
  void reset_state();

  // The plan for these inputs. Plans if need be, and leaves the state as it is.
  Result<PlanInfo> describe(std::span<const Tensor> inputs, std::string_view method = {});
  // Runs once, timing every step, stage and task. Other inputs may take other steps, which `step_names`
  // tells.
  Result<RunTimes> profile(std::span<const Tensor> inputs, std::string_view method = {},
                           std::vector<std::string>* step_names = nullptr);
  // Copies of the values of these nodes of the optimized graph, constants included. Leaves the state as it
  // is.
  Result<std::vector<Tensor>> observe(std::span<const Tensor> inputs, std::span<const int> nodes,
                                      std::string_view method = {});

  Isa isa() const;
  bool fp16() const;  // Whether it was asked for, and the CPU has it.
  int threads() const;
  Preparation preparation() const;

 private:
  struct Impl;
  explicit Session(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace sprat

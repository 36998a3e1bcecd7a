// One optimized graph with its plans. It serves every call whose sizes and observed values pass its guards.
#pragma once

#include <list>

#include "session/machine.h"
#include "sprat/session.h"

namespace sprat {

// All that decides a graph. Tracing with the same key gives the same graph, node for node.
struct TraceKey {
  size_t method = 0;
  std::vector<TensorType> types;  // Each dimension is a symbol, in this order.
  Premises premises;
};

// Runs a segment's plan, with or without a monitor.
class Runner {
 public:
  virtual void run(LoadedPlan& loaded, std::span<const Tensor> inputs, Outputs& outputs) = 0;
  // Runs a sub-program as one step. What happens within is not shown.
  virtual void run_step(const std::string& /*name*/, const std::function<void()>& step) { step(); }

 protected:
  ~Runner() = default;
};

// What a session's families share.
struct Workshop {
  Target target;
  WeightCache& weights;
  Machine& machine;
  const Limits& limits;
  Preparation& spent;
  std::span<const Bytes> files;  // The model's, whose pages are released once its weights are packed.
};

// Gives the symbols the sizes of these inputs, and those in the first observed values. Returns whether the
// guards hold.
bool bind_symbols(Symbols& symbols, std::span<const Observation> observations, std::span<const Tensor> inputs,
                  std::span<const Bytes> observed);

class SubprogramRunner;

class Family {
 public:
  // `scope` is that of its PlanCache.
  Family(TraceKey key, std::unique_ptr<Graph> optimized, const Workshop& workshop,
         const std::string& scope = {});
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;
  ~Family();

  const TraceKey& key() const { return key_; }

  // Whether the guards pass these inputs, and these contents of the first values that it observes.
  bool admits(size_t method, std::span<const Tensor> inputs, std::span<const Bytes> observed);
  // For inputs that it has just admitted: runs all segments but the last, and binds that. Returns false if a
  // guard fails on the way.
  bool prepare(std::span<const Tensor> inputs, Runner& runner);
  // Copies of the values that `prepare` has observed.
  std::vector<Bytes> observed() const;
  // Runs the last segment.
  std::span<const Tensor> finish(std::span<const Tensor> inputs, Runner& runner);

  // Those of the segments and sub-programs that `prepare` has gone through, the last included.
  double operations() const { return operations_; }
  // Lets go of the graph, if it is good for one set of sizes and has its plans.
  void shed_graph();
  Graph* graph() const { return graph_.get(); }
  // After `prepare`, and while it has its graph: the segments' descriptions, as those of one plan.
  Plan describe();

 private:
  struct BoundPlan {
    std::vector<int64_t> sizes;
    LoadedPlan loaded;
  };

  struct Part {
    std::optional<Planner> planner;
    std::vector<Segment::Source> sources;
    std::vector<Dim> sizes;      // The open ones that its plans depend on.
    std::list<BoundPlan> plans;  // The most recently used first.
    std::vector<Tensor> inputs;
    Outputs outputs;
    int stop_position = 0;
    std::unique_ptr<SubprogramRunner> subprogram;  // The one that follows it.
  };

  bool bind(Part& part);
  std::span<const std::byte> seen_after(const Part& part) const;
  void run(Part& part, std::span<const Tensor> inputs, Runner& runner);

  TraceKey key_;
  Workshop workshop_;
  std::shared_ptr<Symbols> symbols_;
  std::vector<Observation> observations_;
  std::unique_ptr<Graph> graph_;
  std::vector<Part> parts_;
  size_t observed_ = 0;  // By the last `prepare`.
  double operations_ = 0;
};

}  // namespace sprat

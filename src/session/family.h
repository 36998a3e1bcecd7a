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
};

// Gives the symbols the sizes of these inputs, and those in the first observed values. Returns whether the
// guards hold.
bool bind_symbols(Symbols& symbols, std::span<const Observation> observations, std::span<const Tensor> inputs,
                  std::span<const Bytes> observed);

class Family {
 public:
  Family(TraceKey key, std::unique_ptr<Graph> optimized, const Workshop& workshop);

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

  // Whether `prepare` had to choose kernels, and so may have read the model's file.
  bool has_chosen() const { return has_chosen_; }
  // Lets go of the graph, if it is good for one set of sizes and has its plans.
  void shed_graph();
  Graph* graph() const { return graph_.get(); }
  // After `prepare`, and while it has its graph: the segments' descriptions, as those of one plan.
  Plan describe();

 private:
  struct BoundPlan {
    std::vector<int64_t> symbols;
    LoadedPlan loaded;
  };

  struct Part {
    std::optional<Planner> planner;
    std::vector<Segment::Source> sources;
    size_t symbols = 0;          // How many are bound when it starts.
    std::list<BoundPlan> plans;  // The most recently used first.
    std::vector<Tensor> inputs;
    Outputs outputs;
  };

  void bind(Part& part);
  void run(Part& part, std::span<const Tensor> inputs, Runner& runner);

  TraceKey key_;
  Workshop workshop_;
  std::shared_ptr<Symbols> symbols_;
  std::vector<Observation> observations_;
  std::unique_ptr<Graph> graph_;
  std::vector<Part> parts_;
  size_t observed_ = 0;  // By the last `prepare`.
  bool has_chosen_ = false;
};

}  // namespace sprat

// Traces a method for writing. No input is run, so each size that comes from data is a symbol with a made-up
// value, and the bodies of branches and loops are traced inline (ops/inline_bodies.h).
#pragma once

#include <memory>

#include "graph/graph.h"
#include "sprat/model.h"

namespace sprat::emit {

struct Axis {
  size_t input;
  int axis;
};

struct InputSizes {
  std::vector<TensorType> types;
  std::vector<std::vector<Axis>> open;  // The axes of each symbol, which have one size of at least 2.
  std::vector<bool> counts_vary;        // From a trace with more open axes, so as to keep the same loops.
};

// The graph as imported. Fails for a method that no file can hold, and for sizes that it does not take.
std::unique_ptr<Graph> trace_method(const Model& model, const MethodInfo& method, const InputSizes& inputs);
// The method that `open` is a trace of, with these values in place of that graph's symbols. Null if it does
// not take them. Throws NeedsValue, whose value is not to be used, if it asks for more data than `open` did.
std::unique_ptr<Graph> trace_at(const Model& model, const MethodInfo& method, InputSizes inputs,
                                const Graph& open, std::span<const int64_t> symbols);

// The first half of the passes, which leaves what other runtimes have operators for.
void optimize_for_writing(Graph& graph);

// The observation that gives a symbol its value. None for an input's.
std::optional<size_t> observation_of(const Graph& graph, size_t symbol);
std::span<const Value> observed_by(const Graph& graph, size_t observation);
// Of the layer whose value it looks at, or of its branch or loop.
const std::string& name_of_observation(const Graph& graph, size_t observation);
// Fails unless every value that the graph observes is still a list of open sizes.
void check_observations(const Graph& graph);
[[noreturn]] void refuse_data_dependence(const Graph& graph, size_t observation,
                                         const std::string& example = {});

// Adds the method's nodes to a graph that holds only its inputs.
void run_tracer(const Model& model, const MethodInfo& method, Graph& graph);

}  // namespace sprat::emit

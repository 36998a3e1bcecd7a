#include "emit/tracing.h"

#include <algorithm>

#include "api/model_impl.h"
#include "base/failure.h"
#include "ops/inline_bodies.h"
#include "passes/optimize.h"
#include "passes/passes.h"

namespace sprat::emit {
namespace {

std::unique_ptr<Graph> graph_with_inputs(const Model& model, const InputSizes& inputs, Premises premises,
                                         const InlineBodies& bodies) {
  premises.subprograms = true;
  auto graph = std::make_unique<Graph>(Model::Impl::of(model).request.limits, std::move(premises));
  graph->inline_bodies = std::make_shared<InlineBodies>(bodies);
  std::vector<OpenType> types(inputs.types.begin(), inputs.types.end());
  for (const std::vector<Axis>& axes : inputs.open) {
    const Dim size = graph->symbol(inputs.types[axes[0].input].shape[axes[0].axis]);
    for (const auto& [input, axis] : axes) types[input].shape[axis] = size;
  }
  for (const OpenType& type : types) graph->input(type);
  return graph;
}

Bytes contents_for(DType dtype, std::span<const int64_t> sizes) {
  if (dtype == DType::int64) return Bytes::copy_of(sizes.data(), sizes.size_bytes());
  const std::vector<int32_t> narrow(sizes.begin(), sizes.end());
  return Bytes::copy_of(narrow.data(), narrow.size() * sizeof(int32_t));
}

// Tries other guesses where the model fails on these.
std::unique_ptr<Graph> trace_whole(const Model& model, const MethodInfo& method, const InputSizes& inputs) {
  constexpr size_t most_guesses = 9;
  Premises premises = {.guesses = Guesses::lists};
  Course course = {inputs.counts_vary};
  for (size_t traced_nodes = 0;;) {
    std::unique_ptr<Graph> graph = graph_with_inputs(model, inputs, premises, {course});
    graph->count_tracing(traced_nodes);
    try {
      run_tracer(model, method, *graph);
      return graph;
    } catch (const TraceAgain& again) {
      course = again.course;
    } catch (const NeedsValue&) {
      refuse_data_dependence(*graph, graph->observations.size() - 1);
    } catch (const Failure& failure) {
      const Code code = failure.error().code;
      if (!graph->has_guessed() || code == Code::unsupported || code == Code::limit_exceeded) throw;
      if (++premises.first_guess == most_guesses) {
        fail(Code::unsupported,
             "what the model does depends on the values of sizes from data, and it takes none of those "
             "tried. A larger "
             "example may help: --shape with --keep-open. ({})",
             failure.what());
      }
      course.marks.clear();
    }
    traced_nodes += graph->node_count();
  }
}

}  // namespace

void run_tracer(const Model& model, const MethodInfo& method, Graph& graph) {
  const Model::Impl& impl = Model::Impl::of(model);
  impl.imported.tracers[impl.method_index(method.name)](graph);
}

std::unique_ptr<Graph> trace_method(const Model& model, const MethodInfo& method, const InputSizes& inputs) {
  if (method.blocker) throw Failure(*method.blocker);
  if (std::ranges::any_of(method.operators,
                          [](const auto& used) { return used.first.starts_with("cortex_m::"); })) {
    fail(Code::unsupported,
         "its cortex_m operators hold fixed-point multipliers and have lost the scales that writing needs. "
         "Convert the same model as exported for XNNPACK, or with no backend");
  }
  std::unique_ptr<Graph> graph = trace_whole(model, method, inputs);
  if (!graph->states.empty()) {
    fail(Code::unsupported,
         "the model keeps state between calls ({}), and a written file has none. Export it with the state as "
         "inputs "
         "and outputs",
         printable(graph->states[0].key));
  }
  check_observations(*graph);
  return graph;
}

std::unique_ptr<Graph> trace_at(const Model& model, const MethodInfo& method, InputSizes inputs,
                                const Graph& open, std::span<const int64_t> symbols) {
  for (size_t symbol = 0; symbol < inputs.open.size(); ++symbol) {
    for (const auto& [input, axis] : inputs.open[symbol]) inputs.types[input].shape[axis] = symbols[symbol];
  }
  inputs.open.clear();
  Premises premises;
  premises.fixed.assign(symbols.size(), true);
  for (const Observation& each : open.observations)
    premises.observed.push_back(
        contents_for(each.dtype, symbols.subspan(each.first_symbol, each.sizes.size())));
  InlineBodies bodies = {open.inline_bodies->taken, true};
  for (Mark& mark : bodies.told.marks) {
    for (size_t symbol = mark.symbols; int64_t& size : mark.sizes) {
      if (size != Mark::follows) size = symbols[symbol++];
    }
  }
  try {
    std::unique_ptr<Graph> graph = graph_with_inputs(model, inputs, std::move(premises), bodies);
    run_tracer(model, method, *graph);
    return graph;
  } catch (const Failure&) {
    return nullptr;
  }
}

void optimize_for_writing(Graph& graph) {
  optimize_floats(graph);
  passes::use_dynamic_layers(graph);
}

std::optional<size_t> observation_of(const Graph& graph, size_t symbol) {
  const auto next = std::ranges::upper_bound(graph.observations, symbol, {}, &Observation::first_symbol);
  if (next == graph.observations.begin()) return {};
  return static_cast<size_t>(next - graph.observations.begin()) - 1;
}

std::span<const Value> observed_by(const Graph& graph, size_t observation) {
  size_t first = 0;
  for (size_t i = 0; i < observation; ++i) first += graph.observations[i].operands;
  return std::span(graph.observed).subspan(first, graph.observations[observation].operands);
}

const std::string& name_of_observation(const Graph& graph, size_t observation) {
  const auto& subprogram = graph.observations[observation].subprogram;
  return subprogram ? subprogram->name : graph.layer_name(observed_by(graph, observation)[0]);
}

void check_observations(const Graph& graph) {
  for (size_t i = 0; i < graph.observations.size(); ++i) {
    const Observation& each = graph.observations[i];
    const bool is_open = std::ranges::all_of(each.sizes, [](Dim size) { return size.settled().is_open(); });
    if (!is_open || (each.sizes.empty() && each.traced.size() > 0)) refuse_data_dependence(graph, i);
  }
}

void refuse_data_dependence(const Graph& graph, size_t observation, const std::string& example) {
  fail(Code::unsupported,
       "what the model does depends on the values of '{}', so no one graph stands for it{}. Export the parts "
       "before and after that place as two models",
       printable(name_of_observation(graph, observation)), example.empty() ? "" : ": " + example);
}

}  // namespace sprat::emit

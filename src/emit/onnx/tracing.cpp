#include "emit/onnx/tracing.h"

#include <algorithm>

#include "api/model_impl.h"
#include "base/failure.h"
#include "passes/optimize.h"
#include "passes/passes.h"

namespace sprat::emit {
namespace {

// For sizes from data. They fall, since a later count is often of a part of what an earlier one counted.
constexpr int64_t guesses[] = {23, 19, 17, 13, 11, 7, 5, 3, 2};

std::unique_ptr<Graph> graph_with_inputs(const Model& model, const InputSizes& inputs, Premises premises) {
  auto graph = std::make_unique<Graph>(Model::Impl::of(model).request.limits, std::move(premises));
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

bool is_list_of_sizes(const TensorType& type) {
  return (type.dtype == DType::int32 || type.dtype == DType::int64) && type.elements() <= most_sizes;
}

std::unique_ptr<Graph> trace_with_guesses(const Model& model, const MethodInfo& method,
                                          const InputSizes& inputs) {
  Premises premises;
  TensorType asked;
  size_t next_guess = 0;
  size_t guesses_left = 0;
  for (;;) {
    std::unique_ptr<Graph> graph = graph_with_inputs(model, inputs, premises);
    try {
      run_tracer(model, method, *graph);
      return graph;
    } catch (const NeedsValue& needs) {
      check_observations(*graph);
      asked = needs.value->type;
      if (!is_list_of_sizes(asked)) refuse_data_dependence(*graph, needs.value);
      premises.observed.emplace_back();
      guesses_left = std::size(guesses);
    } catch (const Failure& failure) {
      if (premises.observed.empty() || failure.error().code == Code::unsupported) throw;
      if (guesses_left == 0 && graph->observed.empty()) throw;
      if (guesses_left == 0) refuse_data_dependence(*graph, graph->observed.back());
    }
    --guesses_left;
    const std::vector<int64_t> sizes(static_cast<size_t>(asked.elements()),
                                     guesses[next_guess++ % std::size(guesses)]);
    premises.observed.back() = contents_for(asked.dtype, sizes);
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
         "its cortex_m operators hold fixed-point multipliers and have lost the scales that ONNX needs. "
         "Convert the same model as exported for XNNPACK, or with no backend");
  }
  std::unique_ptr<Graph> graph = trace_with_guesses(model, method, inputs);
  if (!graph->states.empty()) {
    fail(Code::unsupported,
         "the model keeps state between calls ({}), and ONNX has none. Export it with the state as inputs "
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
  try {
    std::unique_ptr<Graph> graph = graph_with_inputs(model, inputs, std::move(premises));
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

bool comes_from_data(const Graph& graph, Dim size) {
  return size.is_open() && !graph.observations.empty() &&
         graph.symbols()->expressions()[size.identity().second - 1].last_symbol >=
             graph.observations[0].first_symbol;
}

void check_observations(const Graph& graph) {
  for (size_t i = 0; i < graph.observations.size(); ++i) {
    const Observation& each = graph.observations[i];
    const bool is_open = std::ranges::all_of(each.sizes, [](Dim size) { return size.settled().is_open(); });
    if (!is_open || (each.sizes.empty() && each.traced.size() > 0))
      refuse_data_dependence(graph, graph.observed[i]);
  }
}

void refuse_data_dependence(const Graph& graph, Value observed) {
  fail(Code::unsupported,
       "what the model does depends on the values of '{}', so no one graph stands for it. Export the parts "
       "before and after that place as two models",
       printable(graph.layer_name(observed)));
}

}  // namespace sprat::emit

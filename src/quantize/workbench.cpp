#include "quantize/workbench.h"

#include "api/check_inputs.h"
#include "api/model_impl.h"
#include "base/failure.h"
#include "emit/onnx/writer.h"
#include "emit/open_dimensions.h"
#include "graph/copier.h"
#include "quantize/post_processing.h"

namespace sprat::quantizer {

Runner runner_for(std::shared_ptr<Session> session, const std::string& method) {
  return [session = std::move(session), method](const std::vector<Tensor>& inputs) {
    return unwrap(session->run(inputs, method));
  };
}

SampleSet SampleSet::some(size_t count) const {
  SampleSet part = {source};
  count = std::min(count, size());
  for (size_t i = 0; i < count; ++i) part.indices.push_back(indices[i * size() / count]);
  return part;
}

Workbench::Workbench(const Model& original, const MethodInfo& own, const QuantizeOptions& chosen)
    : model(original), method(own), options(chosen) {
  const SampleSource& samples = options.calibration.count > 0 ? options.calibration : options.validation;
  if (samples.count > 0) {
    const std::vector<Tensor> first = unwrap(samples.read(0));
    check_inputs(method, first);
    for (const Tensor& input : first) {
      shapes.push_back(input.shape());
      dtypes.push_back(input.dtype());
    }
  } else {
    shapes = emit::example_shapes(method, options.input_shapes);
    for (const TensorInfo& input : method.inputs) dtypes.push_back(input.dtype);
  }
  std::unique_ptr<Graph> whole = emit::trace_method(model, method, input_sizes());
  if (keeps_open() && !whole->inline_bodies->taken.counts_vary.empty()) {
    counts_vary_ = emit::counts_that_vary(model, method, input_sizes().types);
    whole = emit::trace_method(model, method, input_sizes());
  }
  has_post_processing = quantizer::has_post_processing(*whole);
  cut_post_processing(*whole);
  has_bodies = !whole->observations.empty();
  reference = !has_post_processing ? model
              : has_bodies         ? written_model([](Graph&) {})
                                   : model_traced_by([this](Graph& graph) { trace_into(graph); });
  if (!has_post_processing) reference_method = method.name;
  forget_weights();
}

Model Workbench::model_traced_by(Tracer tracer) const {
  auto impl = std::make_shared<Model::Impl>();
  impl->request = Model::Impl::of(model).request;
  impl->imported.info = {.source = "its quantized form", .methods = {method}};
  // So that a session leaves no dimension open.
  for (size_t i = 0; i < shapes.size(); ++i) {
    TensorInfo& input = impl->imported.info.methods[0].inputs[i];
    input.dtype = dtypes[i];
    input.shape = shapes[i];
    input.dynamic = false;
  }
  impl->imported.tracers.push_back(std::move(tracer));
  return Model::Impl::as_model(std::move(impl));
}

void Workbench::forget_weights() {
  variants_ = model_traced_by([this](Graph& graph) {
    trace_into(graph);
    change_(graph);
  });
}

const Limits& Workbench::limits() const { return Model::Impl::of(model).request.limits; }

emit::InputSizes Workbench::input_sizes() const {
  emit::InputSizes sizes = {.counts_vary = counts_vary_};
  for (size_t i = 0; i < shapes.size(); ++i) sizes.types.push_back({dtypes[i], shapes[i]});
  return sizes;
}

std::unique_ptr<Graph> Workbench::trace_for_writing() const {
  std::unique_ptr<Graph> graph = emit::trace_method(model, method, input_sizes());
  emit::optimize_for_writing(*graph);
  cut_post_processing(*graph);
  return graph;
}

void Workbench::trace_into(Graph& graph) const {
  const std::unique_ptr<Graph> source = trace_for_writing();
  NodeCopier copier(graph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) copier.replace(source->inputs[i], graph.inputs[i]);
  for (size_t layer = 0; const Value node : source->schedule()) {
    if (std::exchange(layer, node->layer) != node->layer) graph.begin_layer(source->layer_name(node));
    copier.copy(node);
  }
  for (const Value output : source->outputs) graph.outputs.push_back(copier.copy(output));
}

std::unique_ptr<Graph> Workbench::trace() const {
  if (has_bodies) return trace_for_writing();
  auto graph = std::make_unique<Graph>(limits());
  for (const TensorType& type : input_sizes().types) graph->input(type);
  trace_into(*graph);
  return graph;
}

// Its guards go unchecked: it only measures, and the file that the user gets is measured again.
Model Workbench::written_model(const Tracer& change) const {
  const std::unique_ptr<Graph> graph = trace_for_writing();
  change(*graph);
  emit::Writer writer(*graph, method, {});
  writer.write_nodes();
  const OnnxFile file = writer.finish_file({});
  return unwrap(Model::load_from_memory(std::as_bytes(std::span(file.bytes)), {.limits = limits()}));
}

Runner Workbench::written_variant(const Tracer& change) const {
  return runner_for(session_for(written_model(change)));
}

Runner Workbench::variant(Tracer change) {
  if (has_bodies) return written_variant(change);
  change_ = std::move(change);
  return runner_for(session_for(*variants_));
}

std::shared_ptr<Session> Workbench::session_for(const Model& any) const {
  SessionOptions seeded = options.session;
  seeded.seed = seeded.seed.value_or(0);
  return std::make_shared<Session>(unwrap(Session::create(any, seeded)));
}

std::vector<Tensor> Workbench::read(const SampleSet& set, size_t position) const {
  if (position < set.kept.size()) return set.kept[position];
  std::vector<Tensor> inputs = unwrap(set.source->read(set.indices[position]));
  check_inputs(method, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape() == shapes[i] && inputs[i].dtype() == dtypes[i]) continue;
    fail(Code::invalid_input, "sample {} is {} {} and the first {} {}, but all must be alike",
         set.indices[position], inputs[i].dtype(), inputs[i].shape(), dtypes[i], shapes[i]);
  }
  return inputs;
}

SampleSet Workbench::in_memory(SampleSet set) const {
  size_t bytes = 1;
  for (size_t i = 0; i < shapes.size(); ++i) bytes += byte_size(dtypes[i], shapes[i].elements());
  constexpr size_t most_bytes = 24 << 20;
  while (set.kept.size() < std::min(set.size(), most_bytes / bytes)) {
    // The source may use the same memory for its next sample.
    std::vector<Tensor> inputs = read(set, set.kept.size());
    for (Tensor& input : inputs) input = unwrap(input.clone());
    set.kept.push_back(std::move(inputs));
  }
  return set;
}

void Workbench::report(std::string_view activity, size_t done, size_t total) const {
  if (options.progress && !options.progress(activity, static_cast<double>(done) / static_cast<double>(total)))
    fail(Code::invalid_option, "quantizing was interrupted");
}

}  // namespace sprat::quantizer

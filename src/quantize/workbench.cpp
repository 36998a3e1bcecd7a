#include "quantize/workbench.h"

#include "api/model_impl.h"
#include "base/failure.h"
#include "emit/onnx/writer.h"
#include "emit/open_dimensions.h"
#include "graph/copier.h"
#include "passes/coded_weights.h"
#include "quantize/network.h"
#include "quantize/post_processing.h"

namespace sprat::quantizer {
namespace {

Runner runner_for(std::shared_ptr<Session> session, const std::string& method = {}) {
  return [session = std::move(session), method](const std::vector<Tensor>& inputs) {
    return unwrap(session->run(inputs, method));
  };
}

// Makes further inputs of a graph's large float weights, and returns them. A file then leaves them out, and
// whoever traces it can put them back with the fingerprints that their packed forms are kept under.
std::vector<Value> take_weights_out(Graph& graph) {
  constexpr int64_t fewest = 4096;
  std::vector<Value> taken;
  std::map<Fingerprint, Value> inputs;
  for (const Value node : graph.schedule()) {
    if (node.is_constant() || (!passes::is_layer(node) && !node.is(ops::gather_op))) continue;
    Value& weights = node->inputs[passes::is_layer(node) ? 1 : 0];
    if (!weights.is_constant() || weights.dtype() != DType::float32 || weights.type().elements() < fewest ||
        passes::is_dequantized(weights))
      continue;
    Value& input = inputs[weights->fingerprint];
    if (!input) input = graph.input(taken.emplace_back(weights).type());
    weights = input;
  }
  return taken;
}

}  // namespace

Workbench::Workbench(const Model& original, const MethodInfo& own, const QuantizeOptions& chosen,
                     bool may_open)
    : model(original), method(own), options(chosen), samples(own, chosen), file_sizes_({samples.largest()}) {
  std::unique_ptr<Graph> whole = emit::trace_method(model, method, file_sizes_);
  if ((write_options().keep_open || samples.vary()) && !whole->inline_bodies->taken.counts_vary.empty()) {
    file_sizes_.counts_vary = emit::counts_that_vary(model, method, file_sizes_.types);
    whole = emit::trace_method(model, method, file_sizes_);
  }
  sizes_ = file_sizes_;
  emit::optimize_for_writing(*whole);
  if (samples.vary()) {
    open_varying_axes();
  } else if (may_open && write_options().keep_open && options.format != Format::tflite) {
    open_if_layers_change(*whole);
  }
  has_post_processing = quantizer::has_post_processing(*whole);
  needs_file_ = has_open_sizes() || has_post_processing || !whole->observations.empty();
  if (options.format != Format::onnx) emit::check_writable(model, method, file_sizes_, write_options());
  forget_weights();
}

void Workbench::open_varying_axes() {
  sizes_ = emit::open_sizes(model, method, file_sizes_);
  for (const emit::Axis& varying : samples.varying_axes()) {
    const auto has_it = [&](const std::vector<emit::Axis>& axes) {
      return std::ranges::any_of(axes, [&](const emit::Axis& each) {
        return each.input == varying.input && each.axis == varying.axis;
      });
    };
    if (std::ranges::any_of(sizes_.open, has_it)) continue;
    fail(Code::invalid_input,
         "the samples differ along axis {} of '{}', and the model's work changes with that size, so no one "
         "file takes them all. Give samples of one size",
         varying.axis, printable(method.inputs[varying.input].name));
  }
  if (options.input_shapes.empty()) return;
  const std::vector<Shape> given = emit::example_shapes(method, options.input_shapes);
  for (size_t i = 0; i < given.size(); ++i) file_sizes_.types[i].shape = given[i];
}

void Workbench::open_if_layers_change(Graph& fixed) {
  if (std::ranges::none_of(method.inputs, &TensorInfo::dynamic)) return;
  sizes_ = emit::open_sizes(model, method, file_sizes_);
  if (!has_open_sizes() || Network(*trace_whole()).signature() == Network(fixed).signature())
    sizes_ = file_sizes_;
}

const Limits& Workbench::limits() const { return Model::Impl::of(model).request.limits; }

emit::WriteOptions Workbench::write_options() const {
  return {.format = options.format,
          .keep_open = options.input_shapes.empty() || options.keep_open,
          .integers_only = options.int8_io && options.format == Format::tflite,
          .example_is_chosen = !options.input_shapes.empty()};
}

bool Workbench::can_judge_file() const {
  return !has_post_processing &&
         (!samples.vary() || (options.format == Format::onnx && write_options().keep_open));
}

Model Workbench::model_traced_by(Tracer tracer) const {
  auto impl = std::make_shared<Model::Impl>();
  impl->request = Model::Impl::of(model).request;
  impl->imported.info = {.source = "its quantized form", .methods = {method}};
  // So that a session leaves no dimension open.
  for (size_t i = 0; !samples.vary() && i < file_sizes_.types.size(); ++i) {
    TensorInfo& input = impl->imported.info.methods[0].inputs[i];
    input.dtype = file_sizes_.types[i].dtype;
    input.shape = file_sizes_.types[i].shape;
    input.dynamic = false;
  }
  impl->imported.tracers.push_back(std::move(tracer));
  return Model::Impl::as_model(std::move(impl));
}

void Workbench::forget_weights() {
  variants_ = model_traced_by([this](Graph& graph) { tracer_(graph); });
}

std::unique_ptr<Graph> Workbench::trace_whole() const {
  std::unique_ptr<Graph> graph = emit::trace_method(model, method, sizes_);
  emit::optimize_for_writing(*graph);
  prepare(*graph);
  return graph;
}

void Workbench::trace_into(Graph& graph) const {
  const std::unique_ptr<Graph> source = trace_whole();
  NodeCopier copier(graph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) copier.replace(source->inputs[i], graph.inputs[i]);
  for (size_t layer = 0; const Value node : source->schedule()) {
    if (std::exchange(layer, node->layer) != node->layer) graph.begin_layer(source->layer_name(node));
    copier.copy(node);
  }
  for (const Value output : source->outputs) graph.outputs.push_back(copier.copy(output));
}

std::unique_ptr<Graph> Workbench::trace() const {
  if (needs_file_) {
    std::unique_ptr<Graph> graph = trace_whole();
    cut_post_processing(*graph);
    return graph;
  }
  auto graph = std::make_unique<Graph>(limits());
  for (const TensorType& type : sizes_.types) graph->input(type);
  trace_into(*graph);
  return graph;
}

// The file's guards go unchecked: it only measures, and the one that the user gets is measured again.
Tracer Workbench::through_file(const Tracer& change) const {
  const std::shared_ptr<Graph> source = trace_whole();
  if (has_post_processing) {
    const std::vector<Value> read = post_processing_inputs(*source);
    source->outputs.insert(source->outputs.begin(), read.begin(), read.end());
  }
  change(*source);
  const std::vector<Value> weights = take_weights_out(*source);
  MethodInfo ports = method;
  ports.inputs.resize(source->inputs.size());
  emit::Writer writer(*source, ports, {});
  writer.write_nodes();
  const std::string bytes = writer.finish_file({}).bytes;
  const Model file = unwrap(Model::load_from_memory(std::as_bytes(std::span(bytes)), {.limits = limits()}));
  return [source, weights, file](Graph& graph) {
    const std::vector<Value> inputs = graph.inputs;
    NodeCopier copier(graph);
    for (const Value each : weights) graph.inputs.push_back(copier.copy(each));
    try {
      emit::run_tracer(file, file.info().methods[0], graph);
    } catch (const NeedsValue&) {
      graph.inputs = inputs;
      throw;
    }
    graph.inputs = inputs;
  };
}

Runner Workbench::reference() const {
  if (!has_post_processing) return runner_for(session_for(model), method.name);
  return runner_for(session_for(model_traced_by(through_file([](Graph&) {}))));
}

Runner Workbench::written_variant(const Tracer& change) {
  tracer_ = through_file(change);
  return runner_for(session_for(*variants_));
}

Runner Workbench::variant(const Tracer& change) {
  if (needs_file_) return written_variant(change);
  tracer_ = [this, change](Graph& graph) {
    trace_into(graph);
    change(graph);
  };
  return runner_for(session_for(*variants_));
}

std::shared_ptr<Session> Workbench::session_for(const Model& any) const {
  SessionOptions seeded = options.session;
  seeded.seed = seeded.seed.value_or(0);
  return std::make_shared<Session>(unwrap(Session::create(any, seeded)));
}

}  // namespace sprat::quantizer

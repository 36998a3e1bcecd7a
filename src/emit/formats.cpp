#include "emit/formats.h"

#include <algorithm>

#include "api/model_impl.h"
#include "emit/legalize/legalize.h"
#include "emit/onnx/writer.h"
#include "emit/pte/writer.h"
#include "emit/tflite/writer.h"

namespace sprat::emit {
namespace {

// A file that sprat's own importer refuses, or reads as another model, must not reach the user.
void read_back(const ModelFile& file, const InputSizes& example, const Limits& limits) {
  const Bytes bytes = Bytes(file.bytes.data(), file.bytes.size(), {}).aligned(16);
  const ImportedModel model = import_model({.file = bytes, .limits = limits});
  const MethodInfo& method = model.info.methods.at(0);
  if (method.blocker) throw Failure(*method.blocker);
  Graph graph(limits);
  for (size_t i = 0; i < file.inputs.size(); ++i) {
    const Shape& shape = example.types[i].shape;
    const Shape& order = file.input_orders[i];
    graph.input({file.inputs[i].dtype, order.rank() == 0 ? shape : permuted(shape, order)});
  }
  model.tracers[0](graph);
  require(graph.outputs.size() == file.outputs.size(), "it has {} outputs", graph.outputs.size());
  for (size_t i = 0; i < file.outputs.size(); ++i) {
    const TensorInfo& declared = file.outputs[i];
    const TensorType& found = graph.outputs[i].type();
    const bool fits =
        declared.dynamic ? declared.shape.rank() == found.shape.rank() : declared.shape == found.shape;
    require(fits && found.dtype == declared.dtype, "output {} is {} {}", i, found.dtype, found.shape);
  }
}

}  // namespace

const char* name_of(Format format) {
  return format == Format::onnx ? "ONNX" : format == Format::pte ? "a .pte" : "a .tflite";
}

std::unique_ptr<FileWriter> writer_for(const WriteJob& job) {
#ifndef SPRAT_WITHOUT_PTE
  if (job.options.format == Format::pte) return pte::make_writer(job);
#endif
#ifndef SPRAT_WITHOUT_TFLITE
  if (job.options.format == Format::tflite) return tflite::make_writer(job);
#endif
  if (job.options.format != Format::onnx)
    fail(Code::unsupported, "this build of sprat cannot write {}", name_of(job.options.format));
  return std::make_unique<Writer>(job.graph, job.method, job.names);
}

ModelFile write_model(const Model& model, const MethodInfo& method, const InputSizes& example,
                      const WriteOptions& options, const GraphChange& change) {
  check_writable(model, method, example, options);
  ModelFile file = write_with_open_dimensions(model, method, example, options, change);
  file.format = options.format;
  if (options.format == Format::onnx) return file;
  try {
    read_back(file, example, Model::Impl::of(model).request.limits);
  } catch (const Failure& failure) {
    if (failure.error().code == Code::limit_exceeded) throw;
    fail(Code::internal, "the file as written does not read back: {}", failure.what());
  }
  return file;
}

void check_writable(const Model& model, const MethodInfo& method, const InputSizes& example,
                    const WriteOptions& options) {
  if (options.format != Format::onnx) refuse_decisions(*trace_method(model, method, example), options.format);
}

Tensor in_file_order(const Tensor& tensor, const Shape& order) {
  if (order.rank() == 0 || tensor.shape().rank() != order.rank()) return tensor;
  Graph graph;
  const Value x = graph.constant({tensor.dtype(), tensor.shape()}, Bytes(tensor.data(), tensor.bytes(), {}));
  const Bytes moved = evaluate(ops::transpose(x, order));
  const Tensor result = unwrap(Tensor::zeros(tensor.dtype(), permuted(tensor.shape(), order)));
  std::copy_n(moved.data(), moved.size(), static_cast<std::byte*>(result.data()));
  return result;
}

Tensor in_source_order(const Tensor& tensor, const Shape& order) {
  return in_file_order(tensor, inverse_order(order));
}

}  // namespace sprat::emit

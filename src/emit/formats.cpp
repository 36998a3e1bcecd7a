#include "emit/formats.h"

#include <algorithm>

#include "emit/onnx/writer.h"

namespace sprat::emit {

const char* name_of(Format format) {
  return format == Format::onnx ? "ONNX" : format == Format::pte ? "a .pte" : "a .tflite";
}

std::unique_ptr<FileWriter> writer_for(const WriteJob& job) {
  if (job.options.format != Format::onnx) fail(Code::unsupported, "only ONNX can be written");
  return std::make_unique<Writer>(job.graph, job.method, job.names);
}

ModelFile write_model(const Model& model, const MethodInfo& method, const InputSizes& example,
                      const WriteOptions& options, const GraphChange& change) {
  ModelFile file = write_with_open_dimensions(model, method, example, options, change);
  file.format = options.format;
  return file;
}

void check_writable(const Model& model, const MethodInfo& method, const InputSizes& example,
                    const WriteOptions& options) {
  if (options.format != Format::onnx) trace_method(model, method, example);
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

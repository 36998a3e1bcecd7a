// The way to every format's writer.
#pragma once

#include "emit/open_dimensions.h"

namespace sprat::emit {

// "ONNX", "a .pte" or "a .tflite", for messages.
const char* name_of(Format format);

// The file takes `example`, which has no open axes. Its tensors come with their scales. A .pte or a .tflite
// is read back before it is returned.
ModelFile write_model(const Model& model, const MethodInfo& method, const InputSizes& example,
                      const WriteOptions& options, const GraphChange& change = {});

// Fails for what the format cannot hold however the model is quantized. It is quick, and reads no weights.
void check_writable(const Model& model, const MethodInfo& method, const InputSizes& example,
                    const WriteOptions& options);

// For one of a ModelFile's orders.
Tensor in_file_order(const Tensor& tensor, const Shape& order);
Tensor in_source_order(const Tensor& tensor, const Shape& order);

}  // namespace sprat::emit

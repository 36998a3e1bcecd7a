// Writes a model as standard ONNX. What is quantized stays so, as QuantizeLinear and DequantizeLinear pairs.
#pragma once

#include "sprat/model.h"

namespace sprat {

struct ConvertOptions {
  std::string method;
  // One for each input, or none for the defaults. They fix what the model leaves open, unless `keep_open`
  // makes them only an example.
  std::vector<Shape> input_shapes;
  bool keep_open = false;
};

struct OnnxFile {
  std::string bytes;
  std::vector<TensorInfo> inputs;  // With -1 for each dimension that is open.
  std::vector<TensorInfo> outputs;
  std::vector<std::string> warnings;  // Such as a dimension that had to be fixed.
};

// Fails with Code::unsupported for a model that has state, that depends on data in a way that no one graph
// can follow, or that has lost its scales. A file that is standard ONNX already is kept as it is, unless
// shapes are given.
Result<OnnxFile> convert_to_onnx(const Model& model, const ConvertOptions& options = {});

}  // namespace sprat

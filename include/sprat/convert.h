// Writes a model for another runtime. What is quantized stays so.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/model.h"

namespace sprat {

// Standard ONNX; an ExecuTorch program for its XNNPACK backend; a file for LiteRT, TFLite Micro and Vela.
enum class Format { onnx, pte, tflite };

// By the ending of a file's name, in either case: `.onnx`, `.pte` or `.tflite`.
std::optional<Format> format_named_by(std::string_view path);

struct ConvertOptions {
  std::string method;
  // One for each input, or none for the defaults. They fix what the model leaves open, unless `keep_open`
  // makes them only an example, and in a .pte the upper bounds that the model lacks.
  std::vector<Shape> input_shapes;
  bool keep_open = false;
  Format format = Format::onnx;
};

struct ModelFile {
  std::string bytes;
  std::vector<TensorInfo> inputs;  // With -1 for each dimension that is open, or in a .pte its upper bound.
  std::vector<TensorInfo> outputs;
  std::vector<std::string> warnings;  // Such as a dimension that had to be fixed.
  // For each tensor, or for none: the file's axis i is the source's axis order[i]. A tensor that is as it was
  // has an order of rank 0. Only a .tflite has others, {0, 2, 3, 1} for an image that is now channels-last.
  std::vector<Shape> input_orders;
  std::vector<Shape> output_orders;
  Format format = Format::onnx;
};
using OnnxFile = ModelFile;

// Fails with Code::unsupported, naming the layer, for what the format cannot hold: such as state, or a
// dependence on data that no one graph can follow. A file that is standard ONNX already is kept as it is,
// unless shapes are given.
Result<ModelFile> convert(const Model& model, const ConvertOptions& options = {});
// The same as ONNX, whatever the options say.
Result<ModelFile> convert_to_onnx(const Model& model, const ConvertOptions& options = {});

}  // namespace sprat

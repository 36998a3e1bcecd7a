// The steps of `legalize`, each in the file that its heading names.
#pragma once

#include "emit/legalize/legalize.h"
#include "import/lower/compose.h"

namespace sprat::emit {

struct Legalizer {
  Graph& graph;
  const WriteOptions& options;
  const Dialect& dialect;
  std::vector<std::string> warnings = {};

  bool is_tflite() const { return options.format == Format::tflite; }
  // Says it once, of the first layer that it is true of.
  void warn(Value node, std::string_view text);
};

// ports.cpp

// Turns each image among the inputs and outputs, and notes that in the file's orders.
void make_images_channels_last(Graph& graph, ModelFile& file);
// Gives the inputs and outputs that hold codes their Quant.
void tag_ports(Graph& graph);

// codes.cpp

// A node on codes as dequantize, its float operator and quantize. None if it is no such node.
Value spelled_out(Value node);
// The way back, wherever the format has integer operators.
void fuse_codes(Legalizer& legalizer);
// A node on the real values of these codes.
Value coded_clamp(Value codes, const Bounds& bounds);
// The same real values in another type of codes.
Value converted(const Legalizer& legalizer, Value codes, DType dtype, const Quant& quant);

// weights.cpp

// Symmetric codes with positive scales, as both runtimes want them.
struct PlainWeights {
  std::vector<int8_t> codes;
  std::vector<float> scales;  // For each group of each output.
  int64_t groups = 1;
  // If there are several groups, the codes are within -8 and 7, and this much is to be added to each group's.
  std::vector<int32_t> offsets;
};
std::optional<PlainWeights> plain_weights(Value weights);
// Keeps the weights of float layers, of dynamic ones and of tables as codes, where the format can.
void keep_weights_small(Legalizer& legalizer);

// Each of the rest gives simpler nodes for one that the format has no operator for, or none.

// arithmetic.cpp
Value composed_arithmetic(Value node);
// conversions.cpp
Value composed_conversion(Legalizer& legalizer, Value node);
Value in_wider_dtype(Legalizer& legalizer, Value node);
// images.cpp
Value composed_image_operator(Value node);
// movement.cpp
Value with_fewer_axes(Value node);
Value composed_movement(Value node);

}  // namespace sprat::emit

// Writes each primitive as ONNX nodes.
//
// A graph's images are channels-last and ONNX's channels-first. So a transpose writes nothing: each value is
// kept as a tensor and the transpose that is still owed, and operators that can do so work in the order that
// they find. A network that came as NCHW leaves as NCHW.
//
// A node on codes is written as DequantizeLinear, its float operator and QuantizeLinear.
#pragma once

#include "emit/onnx/sizes.h"
#include "passes/rewrite.h"
#include "sprat/convert.h"

namespace sprat::emit {

// The value is `tensor`, transposed by `order`.
struct Written {
  Name tensor;
  Shape order;
};

// What the source file calls each axis of its inputs and outputs, as far as it does.
struct DimensionNames {
  std::vector<std::vector<std::string>> inputs;
  std::vector<std::vector<std::string>> outputs;
};

inline std::string name_at(const std::vector<std::vector<std::string>>& ports, size_t port, int axis) {
  return port < ports.size() && axis < std::ssize(ports[port]) ? ports[port][axis] : "";
}

class Writer {
 public:
  // `method` names the inputs and outputs.
  Writer(Graph& graph, const MethodInfo& method, const DimensionNames& names);

  // This may add guards to the graph's.
  void write_nodes();
  // The file fails to run where one of `checks` does not hold.
  OnnxFile finish_file(std::span<const Guard> checks);

  // A value that has been written, or a constant, as the tensor which `order` transposes into it.
  Name stored(Value value, const Shape& order);
  Name stored(Value value) { return stored(value, identity_order(value.rank())); }
  // Likewise, but dequantized if it has a Quant.
  Name real(Value value, const Shape& order);
  Name real(Value value) { return real(value, identity_order(value.rank())); }
  // The order that costs a node's first operands the least.
  Shape order_for(Value node, size_t operands);

  // `tensor` holds a node's real values. Clamps it, and quantizes it if the node has a Quant.
  Written finish(Value node, Name tensor, const Shape& order, const Bounds& bounds = {});
  Name clamped(const Name& tensor, DType dtype, const Bounds& bounds);
  Name quantized(const Name& tensor, const TensorType& type);
  Name dequantized(const Name& codes, const TensorType& type);
  Name dynamically_quantized(const Name& tensor);
  // With several scales, in a shape as `quantize_axis` takes it. The zero points may be none. Gives no name
  // if ONNX has no such form.
  Name dequantized(const Name& tensor, Value like, DType codes, Value scales, Value zero_points);

  Name number(DType dtype, Scalar value);
  // An int64 vector, and an int64 scalar.
  Name numbers(const Dims& sizes) { return sizes_.vector({sizes.begin(), sizes.end()}); }
  Name numbers(std::span<const Dim> sizes) { return sizes_.vector(sizes); }
  Name size(Dim size);
  Name reshaped(const Name& tensor, const Dims& shape);
  Name reshaped(const Name& tensor, Value like) { return reshaped(tensor, like.dims()); }

  void warn(const std::string& text);

  Message message;

 private:
  const Written& written(Value value);
  Written write_node(Value node);
  Name read_symbol(size_t symbol);
  Port port(const std::string& name, Value value, const std::vector<std::vector<std::string>>& names,
            size_t index);

  Graph& graph_;
  Sizes sizes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::map<std::pair<int64_t, size_t>, std::string> dimension_names_;  // By `Dim::identity`.
  std::map<size_t, Written> written_;                                  // By id.
  std::map<std::pair<Name, Integers>, Name> transposed_;
  std::map<std::tuple<Name, float, int32_t>, Name> dequantized_;
  std::map<Name, Name> dynamic_codes_;
  std::vector<std::string> warnings_;
};

struct Lowering {
  const Op* op;
  Written (*write)(Writer&, Value node);
};

// One table to a file.
std::span<const Lowering> layout_lowerings();
std::span<const Lowering> arithmetic_lowerings();
std::span<const Lowering> layer_lowerings();
std::span<const Lowering> recurrent_lowerings();
std::span<const Lowering> resize_lowerings();
std::span<const Lowering> selection_lowerings();

// The order of a tensor that ONNX takes for an image.
inline Shape channels_first() { return {0, 2, 3, 1}; }

inline Integers integers_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
// One number for each axis of a value, in the order of the axes of its tensor.
inline Dims as_stored(const Dims& numbers, const Shape& order) {
  return permuted(numbers, inverse_order(order));
}

}  // namespace sprat::emit

// Writes each primitive as ONNX nodes.
//
// A graph's images are channels-last and ONNX's channels-first. So a transpose writes nothing: each value is
// kept as a tensor and the transpose that is still owed, and operators that can do so work in the order that
// they find. A network that came as NCHW leaves as NCHW.
//
// A node on codes is written as DequantizeLinear, its float operator and QuantizeLinear.
//
// The bodies between a graph's marks (ops/inline_bodies.h) become the subgraphs of If and Loop.
#pragma once

#include "emit/onnx/sizes.h"
#include "ops/inline_bodies.h"
#include "passes/rewrite.h"

namespace sprat::emit {

// The value is `tensor`, transposed by `order`.
struct Written {
  Name tensor;
  Shape order;
};

class Writer final : public FileWriter {
 public:
  // `method` names the inputs and outputs. An output that lies within a body becomes a vector of all the
  // elements that it has held, turn after turn.
  Writer(Graph& graph, const MethodInfo& method, const DimensionNames& names);

  void write_nodes() override;
  ModelFile finish_file(std::span<const Guard> checks) override;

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
  // int64 [1, count], through all of a mask's elements.
  Name true_positions(const Name& mask);
  // With several scales, in a shape as `quantize_axis` takes it. The zero points may be none. Gives no name
  // if ONNX has no such form.
  Name dequantized(const Name& tensor, Value like, DType codes, Value scales, Value zero_points);

  Name number(DType dtype, Scalar value);
  // An int64 vector, and an int64 scalar.
  Name numbers(const Dims& sizes) { return numbers({sizes.begin(), sizes.end()}); }
  Name numbers(std::span<const Dim> sizes) { return scope_->sizes.vector(sizes); }
  Name size(Dim size);
  Name reshaped(const Name& tensor, const Dims& shape);
  Name reshaped(const Name& tensor, Value like) { return reshaped(tensor, like.dims()); }

  void warn(const std::string& text);

  Message message;

 private:
  // What has been written in one subgraph. Those within it see that too.
  struct Scope {
    Scope* outer;
    Subgraph subgraph;
    size_t observation;  // The mark that starts it.
    Sizes sizes;
    std::map<size_t, Written> written = {};  // By id.
    std::vector<Value> arrivals = {};        // Its inputs and the like, whose shapes show the symbols.
    std::map<std::pair<Name, Integers>, Name> transposed = {};
    std::map<std::tuple<Name, float, int32_t>, Name> dequantized = {};
    std::map<Name, Name> dynamic_codes = {};
    std::map<Name, Name> true_positions = {};
    std::map<size_t, Name> collected = {};  // For outputs within bodies, by position, their elements so far.
    std::vector<std::pair<Name, Port>> outputs = {};
    std::vector<Name> zeros = {};  // Vectors of one zero whose nodes may fail, and so must not be left out.
  };
  class Bodies;

  // It lies within the present one, and becomes that.
  void begin_scope(size_t observation);
  void resume(Scope& scope);
  // In control.cpp.
  void write_mark(size_t observation);
  const Written* find_written(Value value) const;
  const Written& written(Value value);
  Written write_node(Value node);
  Name read_symbol(size_t symbol);
  Scope& home_of(const Guard& guard);
  Port port(const std::string& name, Value value, const std::vector<std::vector<std::string>>& names,
            size_t index);

  Graph& graph_;
  std::deque<Scope> scopes_;
  Scope* scope_ = nullptr;
  std::vector<Scope*> first_sides_;  // Of the branches whose second is being written.
  std::vector<Scope*> homes_;        // For each observation so far, where its symbols are known.
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::map<std::pair<int64_t, size_t>, std::string> dimension_names_;  // By `Dim::identity`.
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
std::span<const Lowering> routine_lowerings();
std::span<const Lowering> selection_lowerings();
std::span<const Lowering> signal_lowerings();

// The order of a tensor that ONNX takes for an image.
inline Shape channels_first() { return {0, 2, 3, 1}; }

inline Integers integers_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
// One number for each axis of a value, in the order of the axes of its tensor.
inline Dims as_stored(const Dims& numbers, const Shape& order) {
  return permuted(numbers, inverse_order(order));
}

}  // namespace sprat::emit

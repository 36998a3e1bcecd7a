// The operators that sprat knows, and one of them as a lowering sees it. The numbers in calls on `options`
// are those of the fields in the operator's table of options.
#pragma once

#include "import/lower/compose.h"
#include "import/tflite/interpreter.h"

namespace sprat::tflite {

using namespace lower;

struct NodeView {
  Graph& graph;
  Interpreter& interpreter;
  Frame& frame;
  const Operation& operation;
  const Table& options = operation.options;
  std::vector<Value> inputs;  // As stored.

  bool has(size_t i) const { return i < inputs.size() && inputs[i]; }
  const TensorSpec& spec(size_t i) const;
  // Codes stay codes.
  Value operator[](size_t i) const { return unpacked(stored(i), spec(i)); }
  Value stored(size_t i) const;
  std::vector<Value> all() const;
  bool is_coded(size_t i) const;
  Coded coded(size_t i) const { return coded_value(stored(i), spec(i), frame.subgraph); }
  // Codes become float32. The interpreter quantizes a result that must be codes.
  Value real(size_t i) const;
  // An operand that decides a shape.
  std::vector<Dim> sizes(size_t i) const;
  Dims dims(size_t i) const { return Dims(sizes(i)); }
  Dim size(size_t i) const;

  // An operator without results has a float32 scalar here.
  const TensorSpec& result(size_t i = 0) const;
  bool follows_micro() const { return interpreter.file().follows_micro; }
  // The fused activation in this field of the options.
  Bounds activation(int field) const;
  // As TFLite's integer kernels have them: whole steps of the result, with halves rounded away from zero.
  Bounds in_steps(const Bounds& bounds) const;
  int64_t custom_integer(std::string_view key) const { return integer_in_map(operation.custom_options, key); }
  void write(size_t i, Value value) const { interpreter.write(frame, operation.inputs[i], value); }
};

struct Results {
  Results(Value value) : values{value} {}
  Results(std::vector<Value> all) : values(std::move(all)) {}

  std::vector<Value> values;
};

// What an operator does with complex numbers.
enum class Kind { refuses, moves, complex };

struct Operator {
  std::string_view name;  // A custom operator's starts with a colon.
  Results (*lower)(const NodeView&);
  Kind kind = Kind::refuses;
};

const Operator* find_operator(const Operation& operation);

std::span<const Operator> control_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> image_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> layer_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();

// The result with TFLite Micro's bits, or none if the usual lowering must decide.
Value as_in_micro(const NodeView& node);
// The layer norm that this sum completes, or none.
Value as_layer_norm(Value sum);

// Negative axes count from the back.
int64_t checked_axis(Dim axis, int rank);
// The axes that an operand lists, each once and in order.
Shape axes_of(const NodeView& node, size_t i, int rank);
// Along a new axis.
Value stacked(std::vector<Value> parts, int64_t axis);
// 0 for the real part, and 1 for the imaginary one.
Value complex_part(Value x, int part);
// The window, with the padding that the schema's SAME (0) or VALID (1) gives it along `extent` inputs.
Window padded_window(Window window, int padding, Dim extent);
Value require_rank(Value x, int rank);

}  // namespace sprat::tflite

// Nodes as operators, with the operands and options that each takes.
#pragma once

#include "emit/size_arithmetic.h"
#include "emit/tflite/builtins.h"

namespace sprat::emit::tflite {

// Keeps the tensor of every value that has one. A size is an int32 vector of one element.
class OperatorWriter final : SizeArithmetic<Index> {
 public:
  // `example` has the sizes that tensors are declared with, for each symbol.
  OperatorWriter(Graph& graph, std::span<const int64_t> example, File& file)
      : SizeArithmetic(*graph.symbols()), graph_(graph), example_(example), file_(file) {}

  // Writes the node first, if that has not been done.
  Index tensor(Value value);
  Index add_input(Value input, const std::string& name);
  // The value in a tensor of its own.
  Index copy_of(Value value);
  // The run fails here unless the guards hold.
  void check(std::span<const Guard> guards);

 private:
  Index fixed(int64_t value) override { return integers({value}); }
  Index symbol(size_t index) override;
  Index combined(Binary kind, const Index& a, const Index& b) override;

  Tensor declared(const OpenType& type) const;
  Index constant(Value value);
  Index integers(const Shape& numbers);
  Index list(std::span<const Dim> dims);
  Index sizes(const Dims& dims) { return list({dims.begin(), dims.end()}); }
  Index scalar_size(Dim size);
  // These return the result.
  Index add(const Builtin& builtin, std::vector<Index> operands, const OpenType& type, Options options = {});
  Index reshaped(Index x, const OpenType& type);

  Index write(Value node, const Builtin& builtin);
  Index weights_of(Value node, Value arranged, int32_t axis);
  Index bias_of(Value node);
  Index write_conv(Value node, const Builtin& builtin);
  Index write_reduce(Value node, const Builtin& builtin);
  Index write_iota(Value node);
  Index write_strided(Value node, const Builtin& builtin);
  Index write_pad(Value node, const Builtin& builtin);
  Index write_broadcast_first(Value node, const Builtin& builtin);

  Graph& graph_;
  std::span<const int64_t> example_;
  File& file_;
  std::string layer_;                // Tensors are named after it.
  std::map<size_t, Index> tensors_;  // By id.
  std::map<Fingerprint, Index> constants_;
};

}  // namespace sprat::emit::tflite

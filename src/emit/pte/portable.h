// Nodes as calls of ExecuTorch's portable operators.
#pragma once

#include "emit/pte/program.h"
#include "emit/size_arithmetic.h"
#include "emit/valuation.h"

namespace sprat::emit::pte {

// It says no to what is better composed of XNNPACK's operators.
bool portable_takes(Value node);

// Keeps the slot of every value that has one.
class PortableWriter final : SizeArithmetic<Slot> {
 public:
  PortableWriter(const Graph& graph, const UpperBounds& bounds, Program& program)
      : SizeArithmetic(*graph.symbols()), graph_(graph), bounds_(bounds), program_(program) {}

  // Writes the node first, if that has not been done.
  Slot slot(Value value);
  // For an input, or what a delegate gives.
  Slot new_slot(Value value) { return slots_[value->id] = tensor(value.dtype(), value.dims()); }
  // The value in memory of its own, as each of a method's outputs must be.
  Slot copy_of(Value value);
  // The run fails here unless the input's fixed and tied axes have their sizes. Of a dynamic input,
  // ExecuTorch itself checks only the rank and that the elements fit.
  void check_shape(Value input) { view(slot(input), input.dtype(), input.dims()); }
  // The run fails here unless the guards hold.
  void check(std::span<const Guard> guards);

 private:
  Slot fixed(int64_t value) override { return program_.literal(value); }
  Slot symbol(size_t index) override;
  Slot combined(Binary kind, const Slot& a, const Slot& b) override;

  Slot tensor(DType dtype, const Dims& dims, std::optional<Slot> view_of = {});
  Slot size(Dim dim) { return number(dim.settled()); }
  Slot list(std::span<const Dim> dims);
  Slot sizes(const Dims& dims) { return list({dims.begin(), dims.end()}); }
  Slot flag(bool value) { return program_.literal(value); }
  Slot none() { return program_.literal({}); }
  // These add the result to the arguments, and return it.
  Slot call(const char* name, std::vector<Slot> arguments, DType dtype, const Dims& dims);
  Slot call(const char* name, std::vector<Slot> arguments, Value like) {
    return call(name, std::move(arguments), like.dtype(), like.dims());
  }
  void call_for_several(const char* name, std::vector<Slot> arguments, const std::vector<Slot>& results);
  Slot view(Slot of, DType dtype, const Dims& dims);

  Slot write(Value node);
  Slot write_binary(Value node);
  Slot write_reduce(Value node);
  Slot write_norm(Value node);
  Slot write_conv(Value node);
  Slot write_sizes(Value node);
  Slot write_iota(Value node);
  Slot write_strided(Value node);
  Slot write_pad(Value node);
  Slot write_indexing(Value node);

  const Graph& graph_;
  const UpperBounds& bounds_;
  Program& program_;
  std::map<size_t, Slot> slots_;  // By id.
  std::map<Fingerprint, Slot> constants_;
};

}  // namespace sprat::emit::pte

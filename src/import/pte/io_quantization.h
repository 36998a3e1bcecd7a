// The scale and zero point of integer inputs and outputs. The tensors themselves carry none, so they are
// taken from constant methods such as `input0_scale`, or else from whatever reads or writes the tensor. They
// are never guessed.
#pragma once

#include <map>

#include "import/pte/program.h"

namespace sprat::pte {

// The methods that return one number and do nothing else.
class ConstantMethods {
 public:
  explicit ConstantMethods(const Program& program);

  std::optional<double> number(const std::string& name) const;
  // What may stand before `input0_scale` for this method, the most specific first.
  std::vector<std::string> prefixes(const std::string& method) const;

 private:
  std::map<std::string, double> numbers_;
  std::optional<std::string> free_prefix_;  // The only one that names no method.
};

class IoQuantization {
 public:
  IoQuantization(const Method& method, const ConstantMethods& constants);

  // Sets the quantization and its note. The rest of `info` must be filled in.
  void describe(int32_t slot, TensorInfo& info) const;

 private:
  // What the instructions say about one tensor.
  struct Evidence {
    std::optional<Quantization> found;
    std::string source;
    bool conflicting = false;
    std::string hidden_by;  // A reader or writer that takes codes and does not keep their scale.
  };

  bool from_constant_methods(TensorInfo& info) const;
  void examine_kernel(const std::string& name, const SlotList& slots);
  void examine_delegate(const Delegate& delegate, const SlotList& slots);
  void record(int32_t slot, const Quantization& parameters, const std::string& source);

  const Method& method_;
  const ConstantMethods& constants_;
  std::map<int32_t, Evidence> evidence_;  // For the integer inputs and outputs.
};

}  // namespace sprat::pte

// Nodes as a payload of the XNNPACK delegate.
#pragma once

#include "emit/valuation.h"

namespace sprat::emit::pte {

bool xnnpack_takes(Value node);

// The operands that a payload does not hold itself. ExecuTorch frees a payload once XNNPACK has packed its
// weights, so any other constant is an input too.
std::span<const Value> run_time_operands(Value node);

struct Partition {
  std::vector<Value> nodes;
  std::vector<Value> inputs;  // These and then the outputs are the delegate's arguments.
  std::vector<Value> outputs;
};

std::string xnnpack_payload(const Partition& partition, const UpperBounds& bounds);

}  // namespace sprat::emit::pte

// A streaming model takes its state as inputs, and gives it as outputs for the caller to pass back. Codes
// that are passed back as they are mean the same only if both ends have one scale. And a range that is found
// for both covers the states that come later, though the samples may hold only first ones.
#pragma once

#include "quantize/network.h"
#include "sprat/model_info.h"

namespace sprat::quantizer {

struct StatePorts {
  size_t input;  // Positions among the method's.
  size_t output;
  bool is_named;  // Otherwise only their shapes and order pair them.
};

std::vector<StatePorts> find_states(const MethodInfo& method, const Network& network);

}  // namespace sprat::quantizer

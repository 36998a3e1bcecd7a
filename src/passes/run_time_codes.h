// Finds the codes behind floats that were quantized by a range which is known only when running.
#pragma once

#include <optional>

#include "ops/elementwise.h"

namespace sprat::passes {

// (codes - zero_point) * step, where both are single numbers that are known only when running.
struct RunTimeCodes {
  Value steps;  // The codes, dequantized with a scale of 1.
  Value zero_point;
  Value step;  // May be none, for 1.
};

std::optional<RunTimeCodes> run_time_codes(Value value);

// Whether it is such arithmetic, with a single number for its second operand.
bool is_by_number(Value node, Binary kind);

}  // namespace sprat::passes

#pragma once

#include "import/pte/program.h"

namespace sprat::pte {

// Appends one row to the result of `map` or `scan`.
inline constexpr std::string_view append_row = "executorch_prim::et_copy_index.tensor";

// Whether `trace` knows this operator, such as `aten::add.out`.
bool is_supported(std::string_view name);

// Whether a method's input slot is one that callers give. Those that hold None or a string are fixed.
bool is_given(const Method& method, int32_t slot);

// A Tracer for a method without a blocker.
void trace(const Method& method, Graph& graph);

}  // namespace sprat::pte

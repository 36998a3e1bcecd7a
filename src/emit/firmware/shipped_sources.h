#pragma once

#include <string_view>

namespace sprat::emit {

// The text that a file of the runtime or the microcontroller kernels had when sprat was built, by its path
// under src/. Empty for any other path.
std::string_view shipped_source(std::string_view path);

}  // namespace sprat::emit

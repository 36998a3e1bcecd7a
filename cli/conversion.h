#pragma once

#include <cstdint>
#include <string>

namespace sprat::cli {

// The answer to one value of --encode or --decode.
struct Conversion {
  std::string tensor;
  int64_t code = 0;
  double real = 0;  // What the code stands for.
};

}  // namespace sprat::cli

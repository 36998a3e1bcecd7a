#pragma once

#include "kernels/params.h"

namespace sprat {

// Between floats and 16-bit codes. If neither side is codes, the floats go there and back.
struct Convert16Params {
  enum class Steps : int32_t { multiply, divide, divide_away };  // As `Scaling`.
  Extent extent;
  Steps steps;
  float scale;
  int32_t zero_point;
  int32_t min_code;
  int32_t max_code;
  bool reads_codes;
  bool writes_codes;
  bool is_signed;
};

}  // namespace sprat

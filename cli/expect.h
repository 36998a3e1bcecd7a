// How an output compares with what was expected of it.
#pragma once

#include <optional>
#include <string>

#include "data/exact.h"
#include "sprat/model_info.h"

namespace sprat::cli {

using data::Exact;

struct OutputCheck {
  enum class Unit { steps, relative, absolute };

  Unit unit = Unit::relative;
  double error = 0;
  double tolerance = 0;
  // The element that is furthest off.
  size_t index = 0;
  Exact found;
  Exact expected;

  bool passed() const { return error <= tolerance; }
};

// Either tensor may hold codes. `step` is that of an output which is quantized or has just been dequantized.
// Equal infinities agree, and so do two NaNs; any other pair with one of them is infinitely far apart.
OutputCheck check_output(const Tensor& output, const Tensor& expected, const TensorInfo& info,
                         std::optional<float> step, std::optional<double> tolerance);

std::string to_text(const OutputCheck& check);

}  // namespace sprat::cli

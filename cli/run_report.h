// What `sprat run` has to say about a run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sprat/model_info.h"

namespace sprat::cli {

struct RankedClass {
  size_t index = 0;
  std::string label;
  double score = 0;
  double probability = 0;
};

// How an output compares with what was expected of it.
struct OutputCheck {
  enum class Unit { steps, relative, absolute };

  Unit unit = Unit::relative;
  double error = 0;
  double tolerance = 0;

  bool passed() const { return error <= tolerance; }
};

struct OutputReport {
  TensorInfo info;
  Tensor values;  // As printed and written: real values, unless codes were asked for.
  std::vector<RankedClass> top;
  std::optional<OutputCheck> check;
};

// A bundled file has one for each of its test cases.
using RunReport = std::vector<OutputReport>;

struct Summary {
  std::vector<double> first;  // Every value, if they are few.
  double min = 0;
  double max = 0;
  double mean = 0;
  size_t argmax = 0;
  size_t not_finite = 0;  // The figures above leave these out.
};
Summary summarize(const Tensor& values);

// The best of one row of scores. Scores that are not already probabilities go through softmax.
std::vector<RankedClass> top_classes(const Tensor& scores, const std::vector<std::string>& labels,
                                     size_t count);

std::string to_text(const OutputCheck& check);
std::string to_text(const OutputReport& output);

}  // namespace sprat::cli

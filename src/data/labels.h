// From an output's scores to its best classes, for --labels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/exact.h"
#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat::data {

struct RankedClass {
  size_t index = 0;
  std::string label;
  Exact score;
  std::optional<double> probability;  // Integers with no scale have none.
};

// What turned the scores into probabilities.
enum class Applied { none, softmax, sigmoid, exp };

const char* name_of(Applied applied);

struct Ranking {
  OutputActivation activation = OutputActivation::none;  // The model's own.
  Applied applied = Applied::none;
  std::vector<RankedClass> top;
};

// `stored` is the output as the model gave it, with one element for each label.
Ranking rank_classes(const Tensor& stored, const TensorInfo& info, const OutputScores& scores,
                     const std::vector<std::string>& labels, size_t count);

std::string to_text(const Ranking& ranking);

}  // namespace sprat::data

// Tells a classifier's output from a mask, an embedding, boxes or other numbers, whose largest means nothing.
#pragma once

#include "sprat/model_info.h"
#include "sprat/plan_info.h"

namespace sprat {

struct ClassScores {
  size_t output = 0;
  int axis = 0;  // Along which the classes lie.
  // A softmax or the output's name says so. Otherwise it only looks so: a last layer gives a few numbers for
  // each input, as it would in a regression too.
  bool certain = false;
};

// The first output that scores classes. `graph` is the method's optimized graph.
std::optional<ClassScores> find_class_scores(const MethodInfo& method, const GraphInfo& graph);

// Embeddings and features are cut to suit vector registers. Sets of classes hardly ever are, but for the
// padded vocabularies of language models.
constexpr bool is_width_of_features(int64_t width) { return width % 32 == 0 && width <= 8192; }

// Where classes would lie in a tensor that is known to score them, if it has room for two.
std::optional<int> usual_class_axis(const Shape& shape);

}  // namespace sprat

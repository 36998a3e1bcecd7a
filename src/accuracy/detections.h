// Reads a detector's boxes from its outputs, and matches those of two models.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "sprat/tensor.h"

namespace sprat {

struct Detection {
  std::array<float, 4> corners;  // The least of both coordinates, and then the greatest.
  float score = 0;
  int64_t label = 0;
  int64_t image = 0;
};

struct DetectionLayout {
  enum class Kind {
    lists,    // Boxes [..., N, 4], scores [..., N] and perhaps labels [..., N], as three outputs.
    rows,     // [..., N, 6 or more]: corners, score and label.
    anchors,  // [images, 4 + classes, N]: centre, size and each class's score, before suppression.
  };

  Kind kind = Kind::lists;
  size_t boxes = 0;  // Positions among the outputs.
  size_t scores = 0;
  std::optional<size_t> labels = {};
  bool is_all = false;  // Whether the outputs hold nothing else, such as masks or keypoints.
};

// From the shapes and the values of real outputs that hold at least one box. `selects` says whether the model
// sorts or suppresses, without which lists and rows are likelier to be something else.
std::optional<DetectionLayout> find_detections(std::span<const Tensor> outputs, bool selects);
// The best first.
std::vector<Detection> read_detections(std::span<const Tensor> outputs, const DetectionLayout& layout);

// Sums of scores, over the boxes of both models.
struct Matching {
  double matched = 0;
  double all = 0;
};

// Two boxes match if they have one label and overlap by half their union. A box that scores under a tenth of
// the best may serve as a match, but needs none.
Matching match_detections(std::span<const Detection> first, std::span<const Detection> second);

}  // namespace sprat

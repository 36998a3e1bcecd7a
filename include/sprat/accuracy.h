// Figures that `compare` and `quantize` give besides the signal-to-noise ratio.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sprat {

// How well a model keeps the outputs of another. Each figure is at most 1, and is that of the worst output of
// its kind.
struct Likeness {
  std::optional<double> cosine;   // Of embeddings: the mean over their rows.
  std::optional<double> overlap;  // Of masks: intersection over union, of all but the background.
  // Of a detector: the share of both models' boxes that the other has too, each counted by its score.
  std::optional<double> matched_boxes;
};

// Such as "cosine 0.995, overlap 0.97". Empty if there is no figure.
std::string to_string(const Likeness& likeness);

// The true classes of samples.
struct Labels {
  // In the samples' order, and several for each if they are batches. Empty if they are not known.
  std::vector<int64_t> classes;
  // If not 0, `classes` only number so many folders in the order of their names. They then hold for a model
  // with as many classes, or with a background class before those.
  size_t folders = 0;
};

// The shares of inputs whose top class is their label.
struct Top1Accuracy {
  size_t inputs = 0;
  double reference = 0;
  double candidate = 0;
};

}  // namespace sprat

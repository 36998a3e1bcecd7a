#pragma once

#include <array>

#include "sprat/measure/closeness.h"
#include "sprat/measure/profile.h"

namespace sprat::measure {

// `inconclusive` has an unbounded interval: the threads did not get a core each, or the runs were too few.
enum class Verdict { a_faster, b_faster, no_difference, inconclusive };

const char* name_of(Verdict verdict);

// A layer with weights, together with the weightless work that follows it, in one of the two models.
struct LayerSide {
  int node = 0;  // In the optimized graph.
  std::string name;
  std::string precision;
  double ms = 0;
};

// A side is absent where the other model has no such layer.
struct LayerPair {
  std::string op;  // "input" for the work before the first layer.
  Shape weight_shape;
  std::optional<LayerSide> a;
  std::optional<LayerSide> b;
  std::optional<double> snr_db;  // Only on the user's inputs.
  // The two differ by a factor for each channel that a later layer undoes, and `snr_db` leaves that out.
  bool rescaled = false;
};

// The reference is the float model if only one is, and otherwise A.
struct Accuracy {
  bool assessed = false;  // False on seeded inputs, which say nothing about accuracy.
  size_t samples = 0;
  std::vector<Closeness> outputs;                // Empty if the models' outputs differ in number or size.
  std::optional<double> top1_agreement;          // A share, if an output holds class scores.
  std::array<double, 2> top1_interval = {0, 1};  // 95%.
  Likeness likeness;
  std::optional<Top1Accuracy> top1_accuracy;  // If the samples have labels.
  bool lost = false;                          // Then the first finding says how.
  std::optional<size_t> collapse_layer;       // The first where the signal is lost, if the output's is.
};

struct Comparison {
  Benchmark a;
  Benchmark b;
  double speedup = 1;                   // A's time over B's.
  std::array<double, 2> interval = {};  // 95%.
  Verdict verdict = Verdict::no_difference;
  std::vector<LayerPair> layers;
  Accuracy accuracy;
  std::vector<Finding> findings;  // Lost accuracy first, and then the costliest.
  std::vector<std::string> warnings;
};

struct CompareOptions {
  Budget budget;
  Progress progress;
};

// Loads both files several times over, so that luck in memory placement shows in the interval. For
// models with random operators, give both subjects the same `SessionOptions::seed`.
Result<Comparison> compare(Subject& a, Subject& b, const Samples& samples = {},
                           const CompareOptions& options = {});

}  // namespace sprat::measure

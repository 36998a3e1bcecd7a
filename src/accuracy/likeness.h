// Measures each output as its users would: embeddings by their cosine, masks by their overlap, and detections
// by the boxes that match.
#pragma once

#include <map>

#include "accuracy/class_scores.h"
#include "accuracy/detections.h"
#include "sprat/accuracy.h"

namespace sprat {

struct Measure {
  std::optional<double> Likeness::* figure;
  const char* name;
  const char* flag;
  const char* outputs;  // What it is for.
  double least;         // The default budget.
};

inline constexpr std::array<Measure, 3> measures = {{
    {&Likeness::cosine, "cosine", "--min-cosine", "embeddings", 0.99},
    {&Likeness::overlap, "overlap", "--min-overlap", "masks", 0.9},
    {&Likeness::matched_boxes, "matched boxes", "--min-matched-boxes", "boxes", 0.9},
}};

// A ratio of two sums over the samples.
class Tally {
 public:
  void add(double part, double whole);
  bool is_empty() const { return whole_ == 0; }
  double ratio() const { return part_ / whole_; }
  // Were the samples drawn again.
  double standard_error() const;

 private:
  double part_ = 0;
  double whole_ = 0;
  double part_squares_ = 0;
  double products_ = 0;
  double whole_squares_ = 0;
};

class LikenessMeter {
 public:
  LikenessMeter() = default;
  // `graph` is the reference's, optimized. A figure that is `asked` for says that there are such outputs.
  LikenessMeter(const MethodInfo& method, const GraphInfo& graph, const std::optional<ClassScores>& scores,
                const Likeness& asked = {});
  // For the results of post-processing, which are boxes if anything.
  static LikenessMeter after_selection();

  void leave_out(size_t output);
  // Real values.
  void add(std::span<const Tensor> reference, std::span<const Tensor> candidate);

  // Each is lowered by so many of its standard errors.
  Likeness likeness(double caution = 0) const;
  // The measure that says all there is to say of an output, if one does. Where the kind of an output is only
  // guessed, its signal-to-noise ratio matters too.
  const Measure* measure_of(size_t output) const;

 private:
  struct Embedding {
    bool certain = false;
    Tally cosine = {};
  };
  struct Mask {
    bool certain = false;
    std::optional<int> class_axis = {};  // Without one, each element is a label, or is held to the threshold.
    float threshold = 0;
    Tally overlap = {};

    std::vector<int64_t> labels_in(const Tensor& output) const;
  };

  void add_boxes(std::span<const Tensor> reference, std::span<const Tensor> candidate);

  std::map<size_t, Embedding> embeddings_;  // By output.
  std::map<size_t, Mask> masks_;
  bool selects_ = false;
  size_t searches_ = 0;  // For a layout, on samples that had something in them.
  std::optional<DetectionLayout> layout_;
  Tally boxes_;
  size_t reference_boxes_ = 0;
};

}  // namespace sprat

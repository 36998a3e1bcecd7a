// The inputs that a measurement goes round, as an app's would come.
#pragma once

#include "sprat/measure/subject.h"

namespace sprat::measure {

// The user's samples, the sizes of the chosen ranges, or seeded data: several sets of that if it decides
// sizes, and otherwise one. They are read beforehand, so that reading is not timed.
class Workload {
 public:
  // Leaves the subject with its first run made, on the first input, and the others unseen.
  Workload(Subject& subject, const Samples& samples);

  size_t size() const { return inputs_.size(); }
  // In a seeded order, but for the first of the user's samples, which stays first.
  std::span<const Tensor> operator[](size_t index) const { return inputs_[index]; }
  void keep_first(size_t count) { inputs_.resize(std::min(count, size())); }

  bool shapes_vary() const;
  std::vector<Shape> shapes(size_t index) const;
  size_t bytes(size_t index) const;
  size_t total_bytes() const;
  // The input whose size is nearest to `wanted_bytes`.
  size_t nearest(size_t wanted_bytes) const;
  size_t typical() const { return nearest(total_bytes() / size()); }

  // `plan` is that of the typical input.
  Setup setup(Subject& subject, const PlanInfo& plan) const;
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<std::string> shape_ranges() const;

  bool given_;
  std::vector<std::vector<Tensor>> inputs_;
  std::vector<std::string> warnings_;
};

}  // namespace sprat::measure

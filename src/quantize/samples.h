// Reads and checks the samples, one at a time.
#pragma once

#include "emit/tracing.h"
#include "sprat/quantize.h"

namespace sprat::quantizer {

// Positions in a source of samples.
struct SampleSet {
  const SampleSource* source = nullptr;
  std::vector<size_t> indices = {};
  std::vector<std::vector<Tensor>> kept = {};  // The first of them, if they are in memory.

  size_t size() const { return indices.size(); }
  // At most `count`, evenly spread.
  SampleSet some(size_t count) const;
};

class SampleReader {
 public:
  // Where the model leaves sizes open, this looks at every sample.
  SampleReader(const MethodInfo& method, const QuantizeOptions& options);

  // The types of the largest sample; without any, those that the options or the model give.
  const std::vector<TensorType>& largest() const { return largest_; }
  const std::vector<emit::Axis>& varying_axes() const { return varying_; }
  bool vary() const { return !varying_.empty(); }

  std::vector<Tensor> read(const SampleSet& set, size_t position) const;
  // For samples that will be read many times over, as far as a few megabytes go.
  SampleSet in_memory(SampleSet set) const;
  // Fails if the caller wants to stop.
  void report(std::string_view activity, size_t done, size_t total) const;

  SampleSet calibrating;
  SampleSet held_out;

 private:
  void split();
  void survey(const SampleSource& source);
  std::vector<Tensor> read(const SampleSource& source, size_t index) const;

  const MethodInfo& method_;
  const QuantizeOptions& options_;
  std::vector<TensorType> largest_;
  std::vector<emit::Axis> varying_;
};

}  // namespace sprat::quantizer

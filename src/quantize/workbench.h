// Runs variants of one model on the real kernels. They share their packed weights.
#pragma once

#include "emit/tracing.h"
#include "import/import.h"
#include "sprat/quantize.h"

namespace sprat::quantizer {

// The outputs are valid until the next call.
using Runner = std::function<std::span<const Tensor>(const std::vector<Tensor>& inputs)>;

Runner runner_for(std::shared_ptr<Session> session, const std::string& method = {});

// Positions in a source of samples.
struct SampleSet {
  const SampleSource* source = nullptr;
  std::vector<size_t> indices;
  std::vector<std::vector<Tensor>> kept;  // The first of them, if they are in memory.

  size_t size() const { return indices.size(); }
  // At most `count`, evenly spread.
  SampleSet some(size_t count) const;
};

class Workbench {
 public:
  Workbench(const Model& original, const MethodInfo& own, const QuantizeOptions& chosen);

  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;

  const Limits& limits() const;
  // Whether the file is to keep the model's open dimensions.
  bool keeps_open() const { return options.input_shapes.empty() || options.keep_open; }
  emit::InputSizes input_sizes() const;
  // The float graph for the samples' shapes, without its post-processing.
  std::unique_ptr<Graph> trace() const;
  // Runs the float graph as `change` leaves it. Only the latest variant may be run. An output that `change`
  // adds from within a body has the elements of all the turns, and none from a side that was not taken.
  Runner variant(Tracer change);
  // The same by way of a file, and so with ONNX's arithmetic.
  Runner written_variant(const Tracer& change) const;
  // Frees the packed weights of the variants so far.
  void forget_weights();
  // All sessions draw the same random numbers.
  std::shared_ptr<Session> session_for(const Model& any) const;

  std::vector<Tensor> read(const SampleSet& set, size_t position) const;
  // For samples that will be read many times over, as far as a few megabytes go.
  SampleSet in_memory(SampleSet set) const;
  // Fails if the caller wants to stop.
  void report(std::string_view activity, size_t done, size_t total) const;

  const Model& model;
  const MethodInfo& method;
  const QuantizeOptions& options;
  std::vector<Shape> shapes;
  std::vector<DType> dtypes;
  // If so, the graphs and variants here have other outputs than the model (post_processing.h).
  bool has_post_processing = false;
  // Whether the graphs here have branches or loops. Only a file of such a graph can run.
  bool has_bodies = false;
  // Gives the float results that variants are compared with, by its method `reference_method`.
  std::optional<Model> reference;
  std::string reference_method;

 private:
  std::unique_ptr<Graph> trace_for_writing() const;
  void trace_into(Graph& graph) const;
  Model written_model(const Tracer& change) const;
  Model model_traced_by(Tracer tracer) const;

  std::vector<bool> counts_vary_;
  Tracer change_;
  std::optional<Model> variants_;
};

}  // namespace sprat::quantizer

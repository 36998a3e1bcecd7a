// Runs variants of one model on the real kernels. They share their packed weights.
#pragma once

#include "emit/formats.h"
#include "import/import.h"
#include "quantize/samples.h"

namespace sprat::quantizer {

// The outputs are valid until the next call.
using Runner = std::function<std::span<const Tensor>(const std::vector<Tensor>& inputs)>;

// Thrown if the work was done on a graph with open sizes, and the file has turned out to need them fixed.
struct NeedsFixedSizes {};

class Workbench {
 public:
  // The graphs have open sizes if the samples differ. With `may_open` they also have if the samples' own
  // sizes, such as that of an empty cache, would give other layers than the file is to have.
  Workbench(const Model& original, const MethodInfo& own, const QuantizeOptions& chosen, bool may_open);

  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;

  const Limits& limits() const;
  emit::WriteOptions write_options() const;
  // What the file is written for.
  const emit::InputSizes& file_sizes() const { return file_sizes_; }
  bool has_open_sizes() const { return !sizes_.open.empty(); }
  // Whether the file's outputs on every sample are those that variants give.
  bool can_judge_file() const;

  // The float graph, without its post-processing.
  std::unique_ptr<Graph> trace() const;
  // The model as it came.
  Runner reference() const;
  // Runs the float graph as `change` leaves it. Only the latest variant may be run. An output that `change`
  // adds from within a body has the elements of all the turns, and none from a side that was not taken.
  Runner variant(const Tracer& change);
  // The same by way of an ONNX file, and so with its arithmetic.
  Runner written_variant(const Tracer& change);
  // Frees the packed weights of the variants so far.
  void forget_weights();
  // All sessions draw the same random numbers.
  std::shared_ptr<Session> session_for(const Model& any) const;

  const Model& model;
  const MethodInfo& method;
  const QuantizeOptions& options;
  SampleReader samples;
  // If so, the graphs here end in the tensors that it reads (post_processing.h). The reference and the
  // variants give those, and then the model's own outputs.
  bool has_post_processing = false;
  // Done to every graph before anything else, and so before its sites are counted.
  Tracer prepare = [](Graph&) {};

 private:
  void open_varying_axes();
  void open_if_layers_change(Graph& fixed);
  std::unique_ptr<Graph> trace_whole() const;
  void trace_into(Graph& graph) const;
  Tracer through_file(const Tracer& change) const;
  Model model_traced_by(Tracer tracer) const;

  emit::InputSizes file_sizes_;
  emit::InputSizes sizes_;  // Of the graphs here.
  // A graph with open sizes, bodies or post-processing can run only as a file.
  bool needs_file_ = false;
  Tracer tracer_;
  std::optional<Model> variants_;
};

}  // namespace sprat::quantizer

// Turns a float model into int8 ONNX, and measures what that costs in accuracy on the real kernels.
#pragma once

#include <functional>

#include "sprat/convert.h"
#include "sprat/session.h"

namespace sprat {

// Inputs that are read when they are needed, several times over. All samples have the same shapes.
struct SampleSource {
  size_t count = 0;
  std::function<Result<std::vector<Tensor>>(size_t index)> read;
};

struct QuantizeOptions {
  std::string method;
  SessionOptions session;
  // Up to 128 of these calibrate. The others, a quarter at least, are held out to measure accuracy.
  SampleSource calibration;
  // If there are any, these measure accuracy, and none of the others is held out.
  SampleSource validation;

  // The fewest, most sensitive layers that meet these stay float.
  std::optional<double> min_agreement;  // The share of samples that keep their top class, from 0 to 1.
  std::optional<double> min_snr_db;     // Of every float output.
  bool no_budget = false;               // Accept any loss of accuracy.

  bool int8_io = false;
  // Linear layers find their input's range as they run. It needs no samples, and any given only measure.
  bool dynamic = false;
  // As in ConvertOptions. Samples make them unnecessary.
  std::vector<Shape> input_shapes;
  bool keep_open = false;

  // Return false to stop, which is an error.
  std::function<bool(std::string_view activity, double fraction)> progress;
};

struct FloatLayer {
  std::string name;
  std::string reason;
};

struct QuantizedModel {
  OnnxFile file;  // Its warnings include those about the samples.
  size_t int8_layers = 0;
  size_t equalized_layers = 0;
  std::vector<FloatLayer> float_layers;

  size_t calibration_samples = 0;
  size_t held_out_samples = 0;
  // Against the float model, on the held-out samples. Agreement needs a first output that scores classes.
  std::optional<double> top1_agreement;
  std::optional<double> snr_db;  // Of the worst output.

  // Medians of interleaved runs.
  double float_ms = 0;
  double int8_ms = 0;
};

// The same model, samples and options give the same bytes. A budget that cannot be met is
// Code::limit_exceeded.
Result<QuantizedModel> quantize_model(const Model& model, const QuantizeOptions& options);

}  // namespace sprat

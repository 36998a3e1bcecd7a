// Turns a float model into int8 ONNX, and measures what that costs in accuracy on the real kernels.
#pragma once

#include <array>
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

  // The budget. Layers stay float until it is met, those first that buy the most accuracy for their time.
  // The share of inputs that keep their top class, from 0 to 1. For a classifier the default is 0.95.
  std::optional<double> min_agreement;
  // Of every output. The default is 20, for all but a classifier's scores.
  std::optional<double> min_snr_db;
  bool no_budget = false;  // Accept any loss of accuracy.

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
  // Against the float model, on the held-out samples. Only a classifier has an agreement.
  std::optional<double> top1_agreement;
  std::array<double, 2> top1_agreement_interval = {0, 1};  // 95%.
  // On other inputs, from the size of the noise and the leads of the top classes in all the samples.
  std::optional<double> expected_agreement;
  std::optional<double> snr_db;  // Of the worst output.
  // The budget that was met.
  std::optional<double> min_agreement;
  std::optional<double> min_snr_db;

  // Medians of interleaved runs.
  double float_ms = 0;
  double int8_ms = 0;
  std::optional<double> speedup;                // None if the threads did not get a core each.
  std::array<double, 2> speedup_interval = {};  // 95%.
};

// The same model, samples, options and instruction set give the same bytes. A budget that cannot be met is
// Code::limit_exceeded.
Result<QuantizedModel> quantize_model(const Model& model, const QuantizeOptions& options);

}  // namespace sprat

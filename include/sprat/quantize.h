// Turns a float model into one with int8 or 4-bit layers, and measures what that costs in accuracy on the
// real kernels.
#pragma once

#include <array>
#include <functional>

#include "sprat/accuracy.h"
#include "sprat/convert.h"
#include "sprat/session.h"

namespace sprat {

// Inputs that are read when they are needed, several times over. Their sizes may differ where the model
// leaves them open.
struct SampleSource {
  size_t count = 0;
  std::function<Result<std::vector<Tensor>>(size_t index)> read;
  Labels labels = {};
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
  // Of every output. The default is 20, for all but those that another figure stands for.
  std::optional<double> min_snr_db;
  // The defaults are 0.99, 0.9 and 0.9, for a model with such outputs, unless one of the two above is given.
  Likeness min_likeness;
  bool no_budget = false;  // Accept any loss of accuracy.

  Format format = Format::onnx;
  // In a .tflite nothing is then float: what would be has 16-bit activations.
  bool int8_io = false;
  // Linear layers find their input's range as they run. It needs no samples, and any given only measure.
  bool dynamic = false;
  // With 4, linear layers are dynamic, and have a scale for each `group_size` weights. Samples let their
  // errors cancel. The default budget is then far looser.
  int weight_bits = 8;
  int64_t group_size = 32;
  // The names of layers to leave out, in which * stands for any text.
  std::vector<std::string> keep_float;
  // As in ConvertOptions. Samples make them unnecessary.
  std::vector<Shape> input_shapes;
  bool keep_open = false;

  // Return false to stop, which is an error.
  std::function<bool(std::string_view activity, double fraction)> progress;
  // Large linear layers and tables get int8 weights, and all arithmetic stays float. It needs no samples.
  bool weights_only = false;
};

struct FloatLayer {
  std::string name;
  std::string reason;
};

struct QuantizedModel {
  ModelFile file;  // Its warnings include those about the samples.
  size_t int8_layers = 0;
  size_t int4_layers = 0;
  size_t int8_tables = 0;
  size_t int8_recurrent_layers = 0;  // They have int8 weights, and compute in floats.
  size_t equalized_layers = 0;
  // The other layers, by what they are instead.
  std::vector<FloatLayer> float_layers;
  std::vector<FloatLayer> int8_weight_layers;  // With float activations.
  std::vector<FloatLayer> int16_layers;        // With int8 weights.

  size_t calibration_samples = 0;
  size_t held_out_samples = 0;
  // Against the float model, on the held-out samples. Only a classifier has an agreement.
  std::optional<double> top1_agreement;
  std::array<double, 2> top1_agreement_interval = {0, 1};  // 95%.
  // On other inputs, from the size of the noise and the leads of the top classes in all the samples.
  std::optional<double> expected_agreement;
  std::optional<double> snr_db;  // Of the worst output.
  Likeness likeness;
  std::optional<Top1Accuracy> top1_accuracy;  // If they have labels.
  // The budget that was met.
  std::optional<double> min_agreement;
  std::optional<double> min_snr_db;
  Likeness min_likeness;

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

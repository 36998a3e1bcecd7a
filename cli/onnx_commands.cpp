// The commands that write ONNX: convert and quantize.
#include <unistd.h>

#include "calibration.h"
#include "console.h"
#include "failure.h"
#include "inputs.h"
#include "json.h"
#include "output.h"

namespace sprat::cli {
namespace {

std::string size_text(size_t bytes) {
  return bytes < 1'000'000 ? fmt::format("{:.1f} kB", static_cast<double>(bytes) / 1e3)
                           : fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
}

std::string tensor_lines(const OnnxFile& file) {
  std::string text;
  for (const TensorInfo& input : file.inputs)
    text += fmt::format("input      {}  {}\n", input.name, type_text(input));
  for (const TensorInfo& output : file.outputs)
    text += fmt::format("output     {}  {}\n", output.name, type_text(output));
  return text;
}

void save(const OnnxFile& file, const Options& options) {
  write_file(options.output_file, file.bytes);
  for (const std::string& warning : file.warnings) print_warning(warning);
}

std::string accuracy_text(const QuantizedModel& result) {
  if (result.held_out_samples == 0) return "not assessed, as no sample was held out";
  std::string text =
      result.top1_agreement ? fmt::format("top-1 agreement {:.1f}%, ", 100 * *result.top1_agreement) : "";
  if (result.snr_db) text += fmt::format("SNR {:.1f} dB, ", *result.snr_db);
  return text + fmt::format("on {} held-out samples", result.held_out_samples);
}

std::string to_text(const QuantizedModel& result, const ModelInfo& source, const Options& options) {
  std::string text = fmt::format("Wrote {}\n{}", options.output_file, tensor_lines(result.file));
  text += fmt::format("size       {}, from {}\n", size_text(result.file.bytes.size()),
                      size_text(source.file_bytes));
  text += fmt::format("speed-up   {:.2f}x: {:.4g} ms, from {:.4g} ms\n", result.float_ms / result.int8_ms,
                      result.int8_ms, result.float_ms);
  text += fmt::format("accuracy   {}\n", accuracy_text(result));
  text += fmt::format("layers     {} {}, {} float", result.int8_layers,
                      options.quantize.dynamic ? "dynamic int8" : "int8", result.float_layers.size());
  if (!options.quantize.dynamic)
    text += fmt::format("; {} equalized; calibrated on {} samples", result.equalized_layers,
                        result.calibration_samples);
  for (const FloatLayer& layer : result.float_layers)
    text += fmt::format("\n  {} stays float: {}", layer.name, layer.reason);
  return text + "\n";
}

// Where no bar can be drawn, each stage gets a line.
measure::Progress stages_or_bar() {
  return [bar = start_progress(), last = std::string()](std::string_view activity, double fraction) mutable {
    const std::string_view stage = activity.substr(0, activity.find(" layer "));
    if (isatty(STDERR_FILENO) != 1 && stage != last) print_note(fmt::format("{}...", activity));
    last = stage;
    return bar(activity, fraction);
  };
}

}  // namespace

int convert_command(const Options& options) {
  const measure::Subject subject = take(measure::Subject::load(options.model, options.subject));
  const OnnxFile file = take(
      convert_to_onnx(subject.model(), {options.subject.method, chosen_shapes(subject), options.keep_open}));
  save(file, options);
  print(options.json ? to_json(file)
                     : fmt::format("Wrote {}, {}\n{}", options.output_file, size_text(file.bytes.size()),
                                   tensor_lines(file)));
  return 0;
}

int quantize_command(const Options& options) {
  if (options.calibration.empty() && !options.quantize.dynamic)
    stop_for_usage("quantize needs --calibration with a folder of photos or an .npy, or else --dynamic");
  const measure::Subject subject = take(measure::Subject::load(options.model, options.subject));
  check(subject.check_runnable());
  QuantizeOptions asked = options.quantize;
  asked.method = options.subject.method;
  asked.session = options.subject.session;
  asked.input_shapes = chosen_shapes(subject);
  asked.keep_open = options.keep_open;
  asked.calibration = open_samples(options.calibration, subject, options.image);
  asked.validation = open_samples(options.validation, subject, options.image);
  asked.progress = stages_or_bar();
  const QuantizedModel result = take(quantize_model(subject.model(), asked));
  save(result.file, options);
  print(options.json ? to_json(result, subject.model().info())
                     : to_text(result, subject.model().info(), options));
  return 0;
}

}  // namespace sprat::cli

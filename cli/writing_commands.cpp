// The commands that write a model: convert and quantize.
#include <algorithm>
#include <cctype>

#include "console.h"
#include "data/inputs.h"
#include "data/source.h"
#include "failure.h"
#include "json.h"
#include "options.h"
#include "output.h"

namespace sprat::cli {
namespace {

std::string size_text(size_t bytes) {
  return bytes < 1'000'000 ? fmt::format("{:.1f} kB", static_cast<double>(bytes) / 1e3)
                           : fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
}

std::string tensor_lines(const ModelFile& file) {
  std::string text;
  const auto add = [&](const char* side, const std::vector<TensorInfo>& tensors,
                       const std::vector<Shape>& orders) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const bool is_turned = i < orders.size() && orders[i].rank() > 0;
      text += fmt::format("{:<10} {}  {}{}\n", side, tensors[i].name, data::type_text(tensors[i]),
                          is_turned ? "  now channels-last (NHWC), where the source has NCHW" : "");
    }
  };
  add("input", file.inputs, file.input_orders);
  add("output", file.outputs, file.output_orders);
  if (file.format == Format::tflite &&
      std::ranges::count(file.input_orders, Shape()) == std::ssize(file.inputs))
    text += "layout     the inputs' axes are in the source's order\n";
  return text;
}

// Whoever gets the file will believe its name. One that says nothing, such as /dev/stdout, gets ONNX.
Format format_to_write(const std::string& path) {
  if (const std::optional<Format> named = format_named_by(path)) return *named;
  constexpr std::pair<std::string_view, const char*> formats[] = {{".bpte", "a bundled program"},
                                                                  {".ptd", "a file of weights"},
                                                                  {".pt", "PyTorch"},
                                                                  {".pth", "PyTorch"},
                                                                  {".pt2", "PyTorch"},
                                                                  {".ptl", "PyTorch"},
                                                                  {".ckpt", "a checkpoint"},
                                                                  {".torchscript", "TorchScript"},
                                                                  {".jit", "TorchScript"},
                                                                  {".ts", "TorchScript"},
                                                                  {".ort", "ONNX Runtime's own format"},
                                                                  {".lite", "LiteRT"},
                                                                  {".litertlm", "LiteRT-LM"},
                                                                  {".h5", "Keras"},
                                                                  {".hdf5", "Keras"},
                                                                  {".keras", "Keras"},
                                                                  {".mlmodel", "Core ML"},
                                                                  {".mlmodelc", "Core ML"},
                                                                  {".mlpackage", "Core ML"},
                                                                  {".engine", "TensorRT"},
                                                                  {".plan", "TensorRT"},
                                                                  {".trt", "TensorRT"},
                                                                  {".gguf", "GGUF"},
                                                                  {".ggml", "GGML"},
                                                                  {".safetensors", "safetensors"},
                                                                  {".xml", "OpenVINO"},
                                                                  {".mnn", "MNN"},
                                                                  {".param", "ncnn"},
                                                                  {".ncnn", "ncnn"},
                                                                  {".rknn", "RKNN"},
                                                                  {".dlc", "Qualcomm's format"},
                                                                  {".rten", "RTen"},
                                                                  {".nnef", "NNEF"},
                                                                  {".caffemodel", "Caffe"},
                                                                  {".pdmodel", "PaddlePaddle"},
                                                                  {".pkl", "a pickle"},
                                                                  {".pickle", "a pickle"},
                                                                  {".npy", "NumPy"},
                                                                  {".npz", "NumPy"},
                                                                  {".json", "JSON"},
                                                                  {".pbtxt", "text"},
                                                                  {".onnxtxt", "text"},
                                                                  {".txt", "text"},
                                                                  {".zip", "an archive"},
                                                                  {".tar", "an archive"},
                                                                  {".gz", "an archive"},
                                                                  {".c", "C"},
                                                                  {".h", "C"},
                                                                  {".cpp", "C++"}};
  const size_t dot = path.rfind('.');
  std::string ending = dot == std::string::npos ? "" : path.substr(dot);
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const auto& [known, format] : formats) {
    if (ending != known) continue;
    fail_for_usage("{}: the name says {}, but only .onnx, .pte and .tflite can be written. Use -o {}.onnx",
                   path, format, path.substr(0, dot));
  }
  return Format::onnx;
}

void save(const ModelFile& file, const Options& options) {
  write_file(options.output_file, file.bytes);
  for (const std::string& warning : file.warnings) print_warning(warning);
}

std::string speed_text(const QuantizedModel& result) {
  if (!result.speedup)
    return "not measured: the cores were busy. Run `sprat compare` on an idle machine, or with --threads 1";
  return fmt::format("{:.2f}x (95% interval {:.2f} to {:.2f}): {:.4g} ms, from {:.4g} ms", *result.speedup,
                     result.speedup_interval[0], result.speedup_interval[1], result.int8_ms, result.float_ms);
}

std::string accuracy_text(const QuantizedModel& result) {
  if (result.held_out_samples == 0) return "not assessed, as no sample was held out";
  std::string text;
  if (result.top1_agreement) {
    text =
        fmt::format("top-1 agreement {:.1f}% (95% interval {:.1f} to {:.1f}), ", 100 * *result.top1_agreement,
                    100 * result.top1_agreement_interval[0], 100 * result.top1_agreement_interval[1]);
  }
  if (const std::string figures = to_string(result.likeness); !figures.empty()) text += figures + ", ";
  if (result.snr_db) text += fmt::format("SNR {:.1f} dB, ", *result.snr_db);
  text += fmt::format("on {} held-out sample{}", result.held_out_samples,
                      result.held_out_samples == 1 ? "" : "s");
  if (result.expected_agreement)
    text += fmt::format("; expect about {:.0f}% on others", std::min(100 * *result.expected_agreement, 99.0));
  if (const std::optional<Top1Accuracy>& top1 = result.top1_accuracy) {
    text += fmt::format("\nlabels     top-1 accuracy {:.1f}%, from {:.1f}%, on {} inputs",
                        100 * top1->candidate, 100 * top1->reference, top1->inputs);
  }
  return text;
}

std::string budget_text(const QuantizedModel& result) {
  std::string text =
      result.min_agreement ? fmt::format("{:.4g}% agreement", 100 * *result.min_agreement) : "";
  if (const std::string figures = to_string(result.min_likeness); !figures.empty())
    text += (text.empty() ? "" : " and ") + figures;
  if (result.min_snr_db) text += fmt::format("{}{:.4g} dB", text.empty() ? "" : " and ", *result.min_snr_db);
  if (text.empty()) return "none";
  if (result.held_out_samples == 0) {
    return text + (result.calibration_samples > 0
                       ? ", met only on the sample that calibrated"
                       : ", met only on made-up inputs. Give real ones with --calibration");
  }
  // A picture has up to four channels.
  const auto may_segment = [](const TensorInfo& output) {
    return output.shape.rank() == 4 && output.shape[1] > 4;
  };
  const bool hint = !result.min_agreement && !result.min_likeness.overlap &&
                    std::ranges::any_of(result.file.outputs, may_segment);
  return text + (hint
                     ? ", met. If the channels of an output are classes, add --min-agreement or --min-overlap"
                     : ", met");
}

// A line for each layer, but only for the first few of those that share a reason.
std::string spared_lines(const std::vector<FloatLayer>& layers, std::string_view state) {
  constexpr ptrdiff_t most_named = 12;
  std::string text;
  for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
    const auto earlier = std::ranges::count(layers.begin(), layer, layer->reason, &FloatLayer::reason);
    const auto later = std::ranges::count(layer + 1, layers.end(), layer->reason, &FloatLayer::reason);
    if (earlier >= most_named) continue;
    text += fmt::format("\n  {} {}: {}", layer->name, state, layer->reason);
    if (earlier + 1 == most_named && later > 0)
      text += fmt::format("\n  So it is with {} more, which --json lists", later);
  }
  return text;
}

std::string layers_text(const QuantizedModel& result, bool dynamic) {
  std::string text = result.int4_layers > 0
                         ? fmt::format("{} with 4-bit weights", result.int4_layers)
                         : fmt::format("{} {}int8", result.int8_layers, dynamic ? "dynamic " : "");
  const auto count = [&](size_t number, const char* what) {
    if (number > 0) text += fmt::format(", {} {}", number, what);
  };
  count(result.int16_layers.size(), "with 16-bit activations");
  count(result.int8_weight_layers.size() + result.int8_recurrent_layers, "with only int8 weights");
  text += fmt::format(", {} float", result.float_layers.size());
  count(result.int8_tables, result.int8_tables == 1 ? "int8 table" : "int8 tables");
  if (result.equalized_layers > 0) text += fmt::format("; {} equalized", result.equalized_layers);
  if (result.calibration_samples > 0)
    text += fmt::format("; calibrated on {} samples", result.calibration_samples);
  return text + spared_lines(result.float_layers, "stays float") +
         spared_lines(result.int16_layers, "has 16-bit activations") +
         spared_lines(result.int8_weight_layers, "has only int8 weights");
}

std::string to_text(const QuantizedModel& result, const ModelInfo& source, const Options& options) {
  std::string text = fmt::format("Wrote {}\n{}", options.output_file, tensor_lines(result.file));
  text += fmt::format("size       {}, from {}\n", size_text(result.file.bytes.size()),
                      size_text(source.file_bytes));
  text += fmt::format("speed-up   {}\naccuracy   {}\nbudget     {}\n", speed_text(result),
                      accuracy_text(result), budget_text(result));
  return text + fmt::format("layers     {}\n", layers_text(result, options.quantize.dynamic));
}

}  // namespace

int convert_command(const Options& options) {
  const Format format = format_to_write(options.output_file);
  const measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  const ModelFile file = unwrap(convert(
      subject.model(), {options.subject.method, data::chosen_shapes(subject), options.keep_open, format}));
  save(file, options);
  print(options.json ? to_json(file)
                     : fmt::format("Wrote {}, {}\n{}", options.output_file, size_text(file.bytes.size()),
                                   tensor_lines(file)));
  return 0;
}

int quantize_command(const Options& options) {
  const Format format = format_to_write(options.output_file);
  if (options.calibration.empty() && !options.quantize.dynamic && !options.quantize.weights_only &&
      options.quantize.weight_bits == 8)
    fail_for_usage("quantize needs --calibration with a folder of photos or an .npy, or else --dynamic");
  const measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  unwrap(subject.check_runnable());
  QuantizeOptions asked = options.quantize;
  asked.method = options.subject.method;
  asked.session = options.subject.session;
  asked.input_shapes = data::chosen_shapes(subject);
  asked.keep_open = options.keep_open;
  asked.format = format;
  const data::Log log = console_log();
  data::Dataset calibration = options.calibration;
  data::Dataset validation = options.validation;
  data::Dataset& measured = validation.empty() ? calibration : validation;
  if (!options.labels.empty() && measured.empty())
    fail_for_usage("--labels needs samples. Give them with --calibration");
  if (!options.labels.empty()) measured.labels = data::parse_source(options.labels);
  asked.calibration = unwrap(data::open_calibration(calibration, subject, options.image, log));
  asked.validation = unwrap(data::open_calibration(validation, subject, options.image, log));
  asked.progress = start_progress(Stages::named);
  const QuantizedModel result = unwrap(quantize_model(subject.model(), asked));
  save(result.file, options);
  print(options.json ? to_json(result, subject.model().info())
                     : to_text(result, subject.model().info(), options));
  return 0;
}

}  // namespace sprat::cli

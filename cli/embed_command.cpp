#include <algorithm>

#include "console.h"
#include "failure.h"
#include "files.h"
#include "inputs.h"
#include "json.h"

namespace sprat::cli {
namespace {

// A shape without a name is for the next input that the file leaves open.
std::vector<Shape> input_shapes(const MethodInfo& method, const measure::SubjectOptions& subject) {
  if (subject.shapes.empty()) return {};
  const std::vector<TensorInfo>& inputs = method.inputs;
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &TensorInfo::shape);
  size_t next = 0;
  for (const auto& [name, shape] : subject.shapes) {
    while (name.empty() && next + 1 < inputs.size() && !inputs[next].dynamic) ++next;
    const std::optional<size_t> position = name.empty() ? next++ : position_of(name, inputs, "input");
    if (!position) stop(Code::not_found, "no input is named '{}'; `sprat inspect` lists them", name);
    if (*position >= inputs.size())
      stop(Code::invalid_option, "there are more shapes than inputs to take them");
    shapes[*position] = shape;
  }
  return shapes;
}

// The folder may be a firmware's own, with a CMakeLists.txt that somebody wrote.
void write_files(const std::filesystem::path& folder, const std::vector<SourceFile>& files) {
  for (const SourceFile& file : files) {
    const std::filesystem::path path = folder / file.name;
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) continue;
    const std::string old = read_file(path);
    if (old.substr(0, old.find('\n')).find(generated_mark) == std::string::npos)
      stop(Code::io_error, "{} was not written by sprat, so it stays. Give the model a folder of its own",
           path.string());
  }
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) stop(Code::io_error, "{}: cannot create it: {}", folder.string(), failure.message());
  for (const SourceFile& file : files) write_file(folder / file.name, file.text);
}

std::string tensor_lines(std::string_view role, const std::vector<FirmwareTensor>& tensors) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const FirmwareTensor& tensor = tensors[i];
    text += fmt::format("{:<11}{} {}", fmt::format("{}{}", role, i), name_of(tensor.dtype),
                        to_string(tensor.shape));
    if (const auto& codes = tensor.quantization)
      text += fmt::format(", scale {}, zero point {}", codes->scale, codes->zero_point);
    text += '\n';
  }
  return text;
}

std::string to_text(const Firmware& firmware, const Options& options) {
  std::string text = fmt::format("Wrote {}:", options.output_folder);
  for (const SourceFile& file : firmware.files) text += " " + file.name;
  text += "\n" + tensor_lines("input", firmware.inputs) + tensor_lines("output", firmware.outputs);
  if (options.embed.header_only) return text;
  text += fmt::format("arena      {} bytes of RAM, inputs and outputs included", firmware.arena_bytes);
  if (firmware.least_arena_bytes < firmware.arena_bytes)
    text += fmt::format("; --max-ram can bring it to {}", firmware.least_arena_bytes);
  text += fmt::format("\nconstants  {} bytes of flash\nkernels   ", firmware.constant_bytes);
  for (const std::string& kernel : firmware.kernels) text += " " + kernel;
  return text + "\n";
}

}  // namespace

int embed_command(const Options& options) {
  const Model model = take(Model::load(options.model, options.subject.load));
  EmbedOptions asked = options.embed;
  asked.method = options.subject.method;
  asked.input_shapes = input_shapes(*take(model.method(asked.method)), options.subject);
  const Firmware firmware = take(embed(model, asked));
  write_files(options.output_folder, firmware.files);
  for (const std::string& warning : firmware.warnings) print_warning(warning);
  print(options.json ? to_json(firmware) : to_text(firmware, options));
  return 0;
}

}  // namespace sprat::cli

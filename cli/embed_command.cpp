#include "console.h"
#include "data/files.h"
#include "data/inputs.h"
#include "failure.h"
#include "json.h"
#include "options.h"
#include "output.h"

namespace sprat::cli {
namespace {

// The folder may be a firmware's own, with a CMakeLists.txt that somebody wrote.
void write_sources(const std::filesystem::path& folder, const std::vector<SourceFile>& sources) {
  std::vector<OutputFile> files;
  for (const SourceFile& source : sources) {
    const std::filesystem::path& path =
        files.emplace_back(OutputFile{folder / source.name, source.text}).path;
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) continue;
    const std::string old = data::read_file(path);
    if (old.substr(0, old.find('\n')).find(generated_mark) == std::string::npos)
      fail(Code::io_error, "{} was not written by sprat, so it stays. Give the model a folder of its own",
           path.string());
  }
  make_folder(folder);
  write_files(files);
}

std::string tensor_lines(std::string_view role, const std::vector<FirmwareTensor>& tensors) {
  std::string text;
  for (size_t i = 0; i < tensors.size(); ++i)
    text += fmt::format("{:<11}{}\n", fmt::format("{}{}", role, i), data::type_text(tensors[i]));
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
  const measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  EmbedOptions asked = options.embed;
  asked.method = options.subject.method;
  asked.input_shapes = data::chosen_shapes(subject);
  const Firmware firmware = unwrap(embed(subject.model(), asked));
  write_sources(options.output_folder, firmware.files);
  for (const std::string& warning : firmware.warnings) print_warning(warning);
  print(options.json ? to_json(firmware) : to_text(firmware, options));
  return 0;
}

}  // namespace sprat::cli

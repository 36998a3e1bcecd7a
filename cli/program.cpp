#include "program.h"

#include <algorithm>
#include <string_view>

#include "data/source.h"
#include "failure.h"
#include "json.h"
#include "output.h"
#include "terminal.h"

namespace sprat::cli {
namespace {

Stop current_stop() {
  try {
    throw;
  } catch (const Stop& stopped) {
    return stopped;
  } catch (...) {
    return {status_failed, current_error({})};
  }
}

void check_destinations(const Options& options) {
  std::vector<std::filesystem::path> sources = options.subject.load.data_files;
  sources.insert(sources.end(), {options.model, options.other_model, options.text.tokenizer});
  const auto add_files = [&](const data::Sample& sample) {
    for (const data::Source& source : sample) {
      if (!data::is_in_memory(source)) sources.emplace_back(source.place);
    }
  };
  for (const data::Dataset* dataset : {&options.inputs, &options.calibration, &options.validation}) {
    add_files(dataset->sources);
    std::ranges::for_each(dataset->samples, add_files);
  }
  for (const std::string& path : {options.html, options.minibench, options.trace, options.output_file})
    check_destination(path, sources);
}

}  // namespace

int execute(int argc, const char* const* argv, const Attach& attach) {
  try {
    std::optional<Options> options = parse_command_line(argc, argv);
    if (!options) return 0;
    if (attach) attach(*options);
    check_destinations(*options);
    return options->command(*options);
  } catch (...) {
    const Stop stopped = current_stop();
    // Looked for by hand, because the failure may be that the command line could not be parsed.
    if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc)
      print(to_json(stopped.error));
    print_error(stopped.error);
    return stopped.status;
  }
}

int run_program(int argc, const char* const* argv, const Attach& attach) {
  start_command();
  Terminal terminal;
  const int status = execute(argc, argv, attach);
  return terminal.flush() ? status : status_failed;
}

}  // namespace sprat::cli

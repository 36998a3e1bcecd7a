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
  const auto report = [&](int status) {
    const Error error = current_error({});
    // Looked for by hand, because the failure may be that the command line could not be parsed.
    if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) print(to_json(error));
    print_error(error);
    return status;
  };
  try {
    std::optional<Options> options = parse_command_line(argc, argv);
    if (!options) return 0;
    if (attach) attach(*options);
    check_destinations(*options);
    return options->command(*options);
  } catch (const UsageFailure&) {
    return report(status_usage);
  } catch (...) {
    return report(status_failed);
  }
}

int run_program(int argc, const char* const* argv, const Attach& attach) {
  start_command();
  Terminal terminal;
  const int status = execute(argc, argv, attach);
  return terminal.flush() ? status : status_failed;
}

}  // namespace sprat::cli

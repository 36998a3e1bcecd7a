#include <algorithm>
#include <csignal>
#include <new>
#include <string_view>

#include "console.h"
#include "failure.h"
#include "json.h"
#include "options.h"
#include "output.h"

namespace sprat::cli {
namespace {

Stop current_stop() {
  try {
    throw;
  } catch (const Stop& stopped) {
    return stopped;
  } catch (const std::bad_alloc&) {
    return {status_failed, {Code::out_of_memory, "out of memory"}};
  } catch (const std::exception& caught) {
    return {status_failed, {Code::internal, caught.what()}};
  }
}

void check_destinations(const Options& options) {
  std::vector<std::filesystem::path> sources = options.subject.load.data_files;
  sources.insert(sources.end(), {options.model, options.other_model, options.text.tokenizer});
  for (const auto* paths : {&options.inputs, &options.calibration, &options.validation})
    sources.insert(sources.end(), paths->begin(), paths->end());
  for (const std::string& path : {options.html, options.minibench, options.trace, options.output_file})
    check_destination(path, sources);
}

int execute(int argc, char** argv) {
  try {
    const std::optional<Options> options = parse_command_line(argc, argv);
    if (!options) return 0;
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

}  // namespace
}  // namespace sprat::cli

int main(int argc, char** argv) {
  // So that a limit on file sizes is an error with a message, as a full disk is.
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = sprat::cli::execute(argc, argv);
  return sprat::cli::flush_output() ? status : sprat::cli::status_failed;
}

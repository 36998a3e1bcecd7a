#include <algorithm>
#include <new>
#include <string_view>

#include "console.h"
#include "failure.h"
#include "json.h"
#include "options.h"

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

int execute(int argc, char** argv) {
  try {
    const std::optional<Options> options = parse_command_line(argc, argv);
    return options ? options->command(*options) : 0;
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
  const int status = sprat::cli::execute(argc, argv);
  return sprat::cli::flush_output() ? status : sprat::cli::status_failed;
}

#include "console.h"

#include <utility>

#include "failure.h"

namespace sprat::cli {
namespace {

thread_local Console* current_console = nullptr;

}  // namespace

Console::Console() : outer_(std::exchange(current_console, this)) {}
Console::~Console() { current_console = outer_; }

Console& console() { return *current_console; }

void print(std::string_view text) { console().write(Console::Kind::result, text); }
void print_note(std::string_view text) { console().write(Console::Kind::note, text); }
void print_warning(std::string_view text) { console().write(Console::Kind::warning, text); }
void print_error(const Error& error) { console().write(Console::Kind::error, error.message); }

data::Log console_log() {
  Console& own = console();
  const auto listener = [&own](data::Log::Level level, std::string_view text) {
    own.write(level == data::Log::Level::note ? Console::Kind::note : Console::Kind::warning, text);
  };
  // Started only when there is some, since that changes what Ctrl-C does.
  const auto progress = [&own, started = measure::Progress()](std::string_view activity,
                                                              double fraction) mutable {
    if (!started) started = own.start_progress(Stages::silent);
    return started(activity, fraction);
  };
  return data::Log(listener, progress);
}

std::string standard_input() { return console().read_input(); }

measure::Progress start_progress(Stages stages) { return console().start_progress(stages); }

bool interrupted() { return console().interrupted(); }

void stop_if_abandoned() {
  if (console().abandoned()) fail(Code::internal, "interrupted");
}

}  // namespace sprat::cli

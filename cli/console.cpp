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
  return data::Log([&own = console()](data::Log::Level level, std::string_view text) {
    own.write(level == data::Log::Level::note ? Console::Kind::note : Console::Kind::warning, text);
  });
}

std::string standard_input() { return console().read_input(); }

measure::Progress start_progress(Stages stages) { return console().start_progress(stages); }

bool interrupted() { return console().interrupted(); }

void stop_if_abandoned() {
  if (console().abandoned()) fail(Code::internal, "interrupted");
}

}  // namespace sprat::cli

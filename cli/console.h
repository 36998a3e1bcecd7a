// How a command talks to whoever started it: a person at a terminal, or a Python program.
#pragma once

#include <string_view>

#include "sprat/data.h"

namespace sprat::cli {

// Whether each stage of the work gets a line where no bar can be drawn.
enum class Stages { silent, named };

// From its construction to its end, it is the console of the commands that its thread runs.
class Console {
 public:
  enum class Kind { result, page, note, warning, error };

  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  virtual ~Console();

  virtual void write(Kind kind, std::string_view text) = 0;
  virtual std::string read_input() = 0;
  virtual measure::Progress start_progress(Stages stages) = 0;
  // The work should end, with the results that it has.
  virtual bool interrupted() const = 0;
  // Nobody waits for results any more, so no file is to be written.
  virtual bool abandoned() const { return false; }
  // Whether it wants a report's page even where no file is to hold it.
  virtual bool shows_pages() const { return false; }

 private:
  Console* outer_;
};

Console& console();

void print(std::string_view text);
void print_note(std::string_view text);
void print_warning(std::string_view text);
void print_error(const Error& error);
data::Log console_log();
std::string standard_input();

measure::Progress start_progress(Stages stages = Stages::silent);
bool interrupted();
void stop_if_abandoned();

}  // namespace sprat::cli

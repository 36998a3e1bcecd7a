// Results go to standard output, and everything else to standard error. No text reaches either with its
// control characters intact.
#pragma once

#include <string_view>

#include "sprat/measure/subject.h"

namespace sprat::cli {

void print(std::string_view text);
void print_note(std::string_view text);
void print_warning(std::string_view text);
void print_error(const Error& error);
// Says so and returns false if the results could not be written.
bool flush_output();

// Draws a progress bar if standard error is a terminal. From now on the first Ctrl-C stops the measurement,
// and the second the program.
measure::Progress start_progress();
bool interrupted();

}  // namespace sprat::cli

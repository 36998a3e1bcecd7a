// The entries to the commands.
#pragma once

#include "options.h"

namespace sprat::cli {

// Adds to the parsed options what no word can give: models and arrays in memory.
using Attach = std::function<void(Options& options)>;

// Runs one command on this thread's console, and returns its exit status. With --json, a failure is a result
// too. The first word is the program's name.
int execute(int argc, const char* const* argv, const Attach& attach = {});

// The whole `sprat` program, on the process's own streams.
int run_program(int argc, const char* const* argv, const Attach& attach = {});

}  // namespace sprat::cli

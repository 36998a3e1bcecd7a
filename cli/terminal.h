#pragma once

#include "console.h"

namespace sprat::cli {

class Terminal final : public Console {
 public:
  void write(Kind kind, std::string_view text) override;
  std::string read_input() override;
  // Draws a bar if standard error is a terminal. From now on the first Ctrl-C stops the measurement, and the
  // second the program.
  measure::Progress start_progress(Stages stages) override;
  bool interrupted() const override;

  // Says so and returns false if the results could not be written.
  bool flush();
};

}  // namespace sprat::cli

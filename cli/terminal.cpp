// The console of the program: results go to standard output, and everything else to standard error. No text
// reaches either with its control characters intact.
#include "terminal.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>

#include "base/system.h"
#include "failure.h"
#include "sprat/measure/report.h"

namespace sprat::cli {
namespace {

volatile std::sig_atomic_t interrupt_seen = 0;
bool bar_visible = false;

void on_interrupt(int) {
  interrupt_seen = 1;
  std::signal(SIGINT, SIG_DFL);
}

void write_text(std::FILE* stream, std::string_view text) {
  if (bar_visible) std::fputs("\r\x1b[K", stderr);
  bar_visible = false;
  if (stream != stdout) std::fflush(stdout);
  std::fputs(measure::terminal_safe(text).c_str(), stream);
}

void draw_bar(std::string_view activity, double fraction) {
  constexpr size_t width = 30;
  const auto filled = static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * width);
  const std::string bar = std::string(filled, '#') + std::string(width - filled, '.');
  std::fputs(fmt::format("\r[{}] {:3.0f}% {}\x1b[K", bar, 100 * fraction, activity).c_str(), stderr);
  bar_visible = true;
}

}  // namespace

void Terminal::write(Kind kind, std::string_view text) {
  if (kind == Kind::page) return;
  if (kind == Kind::result) return write_text(stdout, text);
  const char* label = kind == Kind::error ? "error: " : kind == Kind::warning ? "warning: " : "";
  write_text(stderr, fmt::format("{}{}\n", label, text));
}

std::string Terminal::read_input() {
  std::string all;
  char block[1 << 16];
  for (size_t count = 0; (count = std::fread(block, 1, sizeof block, stdin)) != 0;) all.append(block, count);
  if (std::ferror(stdin) != 0) fail(Code::io_error, "cannot read standard input");
  return all;
}

measure::Progress Terminal::start_progress(Stages stages) {
  using Clock = std::chrono::steady_clock;
  std::signal(SIGINT, on_interrupt);
  return [this, stages, draws = is_terminal(stderr), drawn = Clock::time_point(), last = std::string()](
             std::string_view activity, double fraction) mutable {
    const std::string_view stage = activity.substr(0, activity.find(','));
    if (!draws && stages == Stages::named && stage != last) {
      write(Kind::note, fmt::format("{}...", stage));
      last = stage;
    }
    if (draws && Clock::now() - drawn > std::chrono::milliseconds(100)) {
      draw_bar(activity, fraction);
      drawn = Clock::now();
    }
    return !interrupted();
  };
}

bool Terminal::interrupted() const { return interrupt_seen != 0; }

bool Terminal::flush() {
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return true;
  write(Kind::error, "cannot write to standard output. Its disk may be full");
  return false;
}

}  // namespace sprat::cli

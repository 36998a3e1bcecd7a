#include "console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>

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

void print(std::string_view text) { write_text(stdout, text); }
void print_note(std::string_view text) { write_text(stderr, fmt::format("{}\n", text)); }
void print_warning(std::string_view text) { write_text(stderr, fmt::format("warning: {}\n", text)); }
void print_error(const Error& error) { write_text(stderr, fmt::format("error: {}\n", error.message)); }

bool flush_output() {
  if (std::fflush(stdout) == 0 && !std::ferror(stdout)) return true;
  print_error({Code::io_error, "cannot write to standard output. Its disk may be full"});
  return false;
}

measure::Progress start_progress() {
  using Clock = std::chrono::steady_clock;
  std::signal(SIGINT, on_interrupt);
  return [terminal = isatty(STDERR_FILENO) == 1](std::string_view activity, double fraction) {
    static Clock::time_point drawn;
    if (terminal && Clock::now() - drawn > std::chrono::milliseconds(100)) {
      draw_bar(activity, fraction);
      drawn = Clock::now();
    }
    return !interrupted();
  };
}

bool interrupted() { return interrupt_seen != 0; }

}  // namespace sprat::cli

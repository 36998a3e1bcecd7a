// Commands stop by throwing; main prints the error and sets the exit status.
#pragma once

#include <fmt/core.h>

#include "sprat/result.h"

namespace sprat::cli {

inline constexpr int status_failed = 1;
inline constexpr int status_usage = 2;

struct Stop {
  int status = status_failed;
  Error error;
};

template <class... Args>
[[noreturn]] void stop(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw Stop{status_failed, {code, fmt::vformat(format, fmt::make_format_args(args...))}};
}

template <class... Args>
[[noreturn]] void stop_for_usage(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Stop{status_usage, {Code::invalid_option, fmt::vformat(format, fmt::make_format_args(args...))}};
}

inline void check(const Result<void>& result) {
  if (!result) throw Stop{status_failed, result.error()};
}

template <class T>
T take(Result<T> result) {
  if (!result) throw Stop{status_failed, result.error()};
  return *std::move(result);
}

// What `work` gives, or why it stopped.
template <class Work>
auto attempt(Work work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const Stop& stopped) {
    return stopped.error;
  }
}

// Runs `work`, naming `place` if it stops.
template <class Work>
auto naming(std::string_view place, Work work) {
  try {
    return work();
  } catch (Stop& stopped) {
    stopped.error.message = fmt::format("{}: {}", place, stopped.error.message);
    throw;
  }
}

}  // namespace sprat::cli

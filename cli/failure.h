// Commands stop by throwing; main prints the error and sets the exit status.
#pragma once

#include "base/failure.h"

namespace sprat::cli {

inline constexpr int status_failed = 1;
inline constexpr int status_usage = 2;

struct Stop {
  int status = status_failed;
  Error error;
};

template <class... Args>
[[noreturn]] void stop(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw Stop{status_failed, {code, fmt::vformat(pattern_of(format), fmt::make_format_args(args...))}};
}

template <class... Args>
[[noreturn]] void stop_for_usage(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Stop{status_usage,
             {Code::invalid_option, fmt::vformat(pattern_of(format), fmt::make_format_args(args...))}};
}

inline void check(const Result<void>& result) {
  if (!result) throw Stop{status_failed, result.error()};
}

template <class T>
T take(Result<T> result) {
  if (!result) throw Stop{status_failed, result.error()};
  return *std::move(result);
}

}  // namespace sprat::cli

// A command that fails throws. `execute` prints the error, and chooses the exit status.
#pragma once

#include "base/failure.h"

namespace sprat::cli {

inline constexpr int status_failed = 1;
inline constexpr int status_usage = 2;

class UsageFailure : public Failure {
 public:
  using Failure::Failure;
};

template <class... Args>
[[noreturn]] void fail_for_usage(fmt::format_string<const Args&...> format, const Args&... args) {
  throw UsageFailure(
      {Code::invalid_option, fmt::vformat(pattern_of(format), fmt::make_format_args(args...))});
}

}  // namespace sprat::cli

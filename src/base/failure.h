// Import, passes and planning report errors by throwing Failure; each public entry turns it into a Result
// with `guarded`. The runtime and the kernels never throw.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

#include "sprat/result.h"
#include "sprat/types.h"

template <>
struct fmt::formatter<sprat::Shape> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const sprat::Shape& shape, format_context& context) {
    return fmt::format_to(context.out(), "{}", sprat::to_string(shape));
  }
};

template <>
struct fmt::formatter<sprat::DType> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(sprat::DType dtype, format_context& context) {
    return fmt::format_to(context.out(), "{}", sprat::name_of(dtype));
  }
};

namespace sprat {

class Failure : public std::exception {
 public:
  explicit Failure(Error error) : error_(std::move(error)) {}
  const Error& error() const { return error_; }
  const char* what() const noexcept override { return error_.message.c_str(); }
  // Puts "place: " before the message.
  void add_place(std::string_view place);

 private:
  Error error_;
};

// The text of a checked format string. No one spelling suits both old and new releases of fmt.
template <class Format>
fmt::string_view pattern_of(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

[[noreturn]] void throw_failure(Code code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw_failure(code, pattern_of(format), fmt::make_format_args(args...));
}

// Fails with Code::invalid_model unless `holds`.
template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) throw_failure(Code::invalid_model, pattern_of(format), fmt::make_format_args(args...));
}

// Runs `work`, naming `place` in any Failure that it throws.
template <class Work>
decltype(auto) at_place(std::string_view place, Work&& work) {
  try {
    return work();
  } catch (Failure& failure) {
    failure.add_place(place);
    throw;
  }
}

// The exception being handled, as an Error whose message starts with `place`, if there is one.
Error current_error(std::string_view place);

template <class Work>
auto guarded(std::string_view place, Work&& work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (...) {
    return current_error(place);
  }
}

// The value, or the error thrown as a Failure.
template <class T>
T unwrap(Result<T> result) {
  if (!result) throw Failure(result.error());
  return *std::move(result);
}

inline void unwrap(const Result<void>& result) {
  if (!result) throw Failure(result.error());
}

// Text from a file made safe to print: control characters and broken UTF-8 become \xNN, and long text is cut.
std::string printable(std::string_view text);

}  // namespace sprat

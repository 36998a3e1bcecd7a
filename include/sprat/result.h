// Every public call that can fail returns a Result. Nothing throws across the API.
#pragma once

#include <string>
#include <utility>
#include <variant>

namespace sprat {

enum class Code {
  not_found,       // A file, method or named tensor does not exist.
  io_error,        // The operating system refused to read or write.
  unknown_format,  // The file is not a model of a kind that sprat reads.
  invalid_model,   // The file is cut off, damaged or contradicts itself.
  unsupported,     // The file is sound, but needs an operator or backend that sprat lacks.
  invalid_input,   // An input has the wrong count, type, shape or values.
  invalid_option,  // An option cannot be honoured, such as an instruction set that this CPU lacks.
  limit_exceeded,  // The model asks for more than `Limits` allows.
  out_of_memory,
  internal,  // A fault in sprat.
};

// The enumerator's name, as in the `error.code` key of JSON output.
const char* name_of(Code code);

struct Error {
  Code code = Code::internal;
  std::string message;  // Names the place, the cause and, where there is one, the fix.
};

// A value or an Error. Test it before taking either.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  explicit operator bool() const { return ok(); }
  const Error& error() const { return std::get<1>(state_); }

  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)), ok_(false) {}

  bool ok() const { return ok_; }
  explicit operator bool() const { return ok_; }
  const Error& error() const { return error_; }

 private:
  Error error_;
  bool ok_ = true;
};

}  // namespace sprat

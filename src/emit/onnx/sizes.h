// Writes open dimensions as arithmetic on int64 vectors of one element.
#pragma once

#include "emit/onnx/guards.h"
#include "emit/onnx/message.h"

namespace sprat::emit {

// Whether two sizes are equal whatever the symbols are. Unlike `==`, it records no guard.
inline bool same(Dim a, Dim b) { return a.settled().identity() == b.settled().identity(); }
inline bool same(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return same(x, y); });
}

// Of the nodes that make a file fail, since runtimes show it in their message.
inline constexpr const char* refusal_name = "this file was not written for these sizes";

class Sizes {
 public:
  // `read` writes the value of a symbol.
  Sizes(Message& message, const Symbols& symbols, std::function<Name(size_t symbol)> read)
      : message_(message), symbols_(symbols), read_(std::move(read)) {}

  // An int64 vector.
  Name vector(std::span<const Dim> sizes);
  // A vector of one zero, whose node fails unless the guards hold. ONNX has no operator that asserts.
  Name checked_zero(std::span<const Guard> guards);

 private:
  Name number(Dim size);
  Name expression(size_t id);
  Name sum_of(const std::vector<Term>& terms);

  Message& message_;
  const Symbols& symbols_;
  std::function<Name(size_t)> read_;
  std::map<std::pair<int64_t, size_t>, Name> numbers_;  // By `Dim::identity`.
  std::map<std::vector<Name>, Name> vectors_;
};

}  // namespace sprat::emit

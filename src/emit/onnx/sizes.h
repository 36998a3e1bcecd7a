// Writes open dimensions as arithmetic on int64 vectors of one element.
#pragma once

#include "emit/file_writer.h"
#include "emit/onnx/message.h"
#include "emit/valuation.h"

namespace sprat::emit {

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

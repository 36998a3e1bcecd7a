// Writes open dimensions as arithmetic on int64 vectors of one element.
#pragma once

#include "emit/file_writer.h"
#include "emit/onnx/message.h"
#include "emit/size_arithmetic.h"
#include "emit/valuation.h"

namespace sprat::emit {

class Sizes final : SizeArithmetic<Name> {
 public:
  // `read` writes the value of a symbol.
  Sizes(Message& message, const Symbols& symbols, std::function<Name(size_t symbol)> read)
      : SizeArithmetic(symbols), message_(message), read_(std::move(read)) {}

  // An int64 vector.
  Name vector(std::span<const Dim> sizes);
  // A vector of one zero, whose node fails unless the guards hold. ONNX has no operator that asserts.
  Name checked_zero(std::span<const Guard> guards);

 private:
  Name fixed(int64_t value) override { return message_.integers({value}); }
  Name symbol(size_t index) override { return read_(index); }
  Name combined(Binary kind, const Name& a, const Name& b) override;

  Message& message_;
  std::function<Name(size_t)> read_;
  std::map<std::vector<Name>, Name> vectors_;
};

}  // namespace sprat::emit

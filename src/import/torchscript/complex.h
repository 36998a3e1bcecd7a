// Complex tensors, as far as spectra need them. One is two real values, so that the operators on real tensors
// serve each part.
#pragma once

#include "import/torchscript/datum.h"

namespace sprat::torchscript {

// As `torch.dtype` numbers them.
inline constexpr int64_t complex64_type = 9;
inline constexpr int64_t complex128_type = 10;

struct Complex {
  // A last axis of 2 holds the parts, or one of 1 a real tensor.
  static Complex from_pairs(Value pairs);
  Value pairs() const;

  Value real;
  Value imaginary = {};  // None for a real tensor.
};

Complex parts_of(Heap& heap, const Datum& tensor);
Tensor* tensor_of(Heap& heap, const Complex& parts);

// Those that make or take complex tensors, and have no entry in operators.h.
struct ComplexEntry {
  std::string_view names;
  Datum (*run)(Heap& heap, std::span<const Datum> args);
};
std::span<const ComplexEntry> fourier_entries();
bool is_complex_operator(std::string_view name);

// Gives nothing for a call that has nothing to do with complex numbers.
std::optional<Datum> apply_to_complex(Heap& heap, std::string_view name, std::span<const Datum> args,
                                      std::span<const std::pair<std::string_view, Datum>> keywords);

}  // namespace sprat::torchscript

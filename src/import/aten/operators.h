// PyTorch's operators as compositions of primitives, whatever file they come from.
//
// To add one, write its lowering in the file of its family and name it in that file's table. Then add cases
// to tests/import/fixtures; a test fails until some fixture uses it.
#pragma once

#include <span>
#include <string_view>

#include "import/aten/arguments.h"

namespace sprat::aten {

enum class Returns {
  through_out,  // The overloads have `out` arguments.
  in_place,     // The result replaces the first argument.
  directly,
};

struct Operator {
  std::string_view name;       // Such as `aten::add`.
  std::string_view overloads;  // Separated by spaces. Empty if the only one has no name.
  Item (*lower)(Arguments&);
  Returns returns = Returns::through_out;
};

struct OperatorFamily {
  const char* title;
  std::span<const Operator> operators;
};

std::span<const OperatorFamily> operator_families();
// Such as `aten::add.out` and `aten::add.Scalar_out`.
std::vector<std::string> full_names(const Operator& known);
// By full name. Null if it is not supported.
const Operator* find_operator(std::string_view full_name);

// For a call whose first argument is complex, and so has one more axis, of size 2.
bool takes_complex(const Operator& known);
Item lower_on_complex(const Operator& known, Arguments& args);

// One table to a file.
std::span<const Operator> layer_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> image_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> creation_operators();
std::span<const Operator> complex_operators();
std::span<const Operator> number_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> cortex_m_operators();
std::span<const Operator> language_operators();

}  // namespace sprat::aten

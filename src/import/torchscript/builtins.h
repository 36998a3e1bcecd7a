// What TorchScript does with numbers, strings, lists and dicts, and what it asks of a tensor's type.
#pragma once

#include "import/torchscript/datum.h"

namespace sprat::torchscript {

struct Builtin {
  enum class Takes {
    values,    // It gives an Unknown if any argument holds one.
    anything,  // It looks into no item, and runs unless its first argument is itself an Unknown.
    changes,   // Likewise, and it changes its first argument.
  };

  std::string_view names;  // Separated by spaces, such as `aten::len`, `prim::dtype` or `int`.
  // Gives nothing for arguments that the tensor operator of the same name is for.
  std::optional<Datum> (*run)(Heap& heap, std::span<const Datum> args);
  size_t least_arguments = 1;
  Takes takes = Takes::values;
};

// Null if there is none.
const Builtin* find_builtin(std::string_view name);
std::vector<std::string_view> builtin_names();

// `container[key]`.
Datum subscript(Heap& heap, const Datum& container, const Datum& key);

// Python's `bool`. A value that comes from data makes the plan depend on it.
bool is_true(Heap& heap, const Datum& datum);
// The same as a boolean, which is a Symbol if it comes from data.
Item truth_of(Heap& heap, const Datum& datum);

}  // namespace sprat::torchscript

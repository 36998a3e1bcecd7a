#include "import/aten/operators.h"

#include <algorithm>

#include "import/names.h"

namespace sprat::aten {

std::span<const OperatorFamily> operator_families() {
  static const OperatorFamily families[] = {
      {"Layers", layer_operators()},
      {"Normalization", normalization_operators()},
      {"Pooling and resizing", image_operators()},
      {"Element by element", elementwise_operators()},
      {"Reducing and searching", reduction_operators()},
      {"Shapes, cutting and joining", shape_operators()},
      {"Indexing", indexing_operators()},
      {"Creating and copying", creation_operators()},
      {"Complex numbers", complex_operators()},
      {"Numbers", number_operators()},
      {"Quantization", quantized_operators()},
      {"Cortex-M", cortex_m_operators()},
      {"Language models", language_operators()},
  };
  return families;
}

std::vector<std::string> full_names(const Operator& known) {
  if (known.overloads.empty()) return {std::string(known.name)};
  std::vector<std::string> names;
  for (const std::string_view overload : words_of(known.overloads))
    names.push_back(std::string(known.name).append(".").append(overload));
  return names;
}

const Operator* find_operator(std::string_view full_name) {
  const std::string_view name = full_name.substr(0, full_name.find('.'));
  const std::string_view overload = full_name.substr(std::min(name.size() + 1, full_name.size()));
  for (const OperatorFamily& family : operator_families()) {
    for (const Operator& known : family.operators) {
      if (known.name != name) continue;
      if (overload.empty() ? known.overloads.empty()
                           : std::ranges::count(words_of(known.overloads), overload) != 0)
        return &known;
    }
  }
  return nullptr;
}

}  // namespace sprat::aten

#include "import/aten/operators.h"

#include <map>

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
  static const auto by_name = [] {
    std::map<std::string, const Operator*, std::less<>> index;
    for (const OperatorFamily& family : operator_families()) {
      for (const Operator& known : family.operators) {
        for (std::string& name : full_names(known)) index.emplace(std::move(name), &known);
      }
    }
    return index;
  }();
  const auto found = by_name.find(full_name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace sprat::aten

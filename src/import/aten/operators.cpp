#include "import/aten/operators.h"

#include <algorithm>

namespace sprat::aten {
namespace {

// Takes the first word off a list of overloads.
std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find(' '));
  words.remove_prefix(std::min(word.size() + 1, words.size()));
  return word;
}

}  // namespace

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
  for (std::string_view rest = known.overloads; !rest.empty();) {
    names.push_back(std::string(known.name).append(".").append(take_word(rest)));
  }
  return names;
}

const Operator* find_operator(std::string_view full_name) {
  const std::string_view name = full_name.substr(0, full_name.find('.'));
  const std::string_view overload = full_name.substr(std::min(name.size() + 1, full_name.size()));
  for (const OperatorFamily& family : operator_families()) {
    for (const Operator& known : family.operators) {
      if (known.name != name) continue;
      std::string_view rest = known.overloads;
      do {
        if (take_word(rest) == overload) return &known;
      } while (!rest.empty());
    }
  }
  return nullptr;
}

}  // namespace sprat::aten

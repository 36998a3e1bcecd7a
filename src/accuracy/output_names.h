#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace sprat {

// Whether an output's name holds one of these words in any case. An exporter's made-up name, such as
// `/features/fc/Gemm_output_0`, says nothing of the meaning.
inline bool mentions(std::string name, std::initializer_list<std::string_view> words) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto holds = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  return !holds("/") && std::ranges::any_of(words, holds);
}

}  // namespace sprat

// The steps of a tokenizer.json around its model. Each is made from its description in the file, and one that
// is not known here is a Failure.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/framing.h"
#include "text/pattern.h"
#include "text/side_files.h"

namespace sprat::text {

using Normalizer = std::function<std::string(std::string_view)>;
using Words = std::vector<std::string>;
// Appends the words that one is cut into. `first` says that it starts the whole text.
using PreTokenizer = std::function<void(std::string_view word, bool first, Words& words)>;

struct Decoder {
  std::vector<std::function<std::string(std::string_view)>> steps;  // From a token's spelling to its bytes.
  bool drops_first_space = false;
  bool keeps_first_spelling = false;  // A text that starts inside a word shows that.
};

std::vector<Normalizer> normalizers_of(const nlohmann::json& description);
std::vector<PreTokenizer> pre_tokenizers_of(const nlohmann::json& description);
Decoder decoder_of(const nlohmann::json& description);
// From the whole file, whose ids are below `tokens`.
Framing framing_of(const nlohmann::json& file, size_t tokens);

// What those share. A step, or the steps that a Sequence has under `key`.
std::vector<const nlohmann::json*> steps_of(const nlohmann::json& description, const char* key);
// A short text that a step puts in.
std::string insertion(const nlohmann::json& step, const char* key);
Pattern pattern_of(const nlohmann::json& step);

}  // namespace sprat::text

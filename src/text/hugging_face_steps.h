// The steps of a tokenizer.json around its model. Each is made from its description in the file, and one that
// is not known here is a Failure.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sprat::text {

using Normalizer = std::function<std::string(std::string_view)>;
using Words = std::vector<std::string>;
// Appends the words that one is cut into. `first` says that it starts the whole text.
using PreTokenizer = std::function<void(std::string_view word, bool first, Words& words)>;

struct Decoder {
  std::vector<std::function<std::string(std::string_view)>> steps;  // From a token's spelling to its bytes.
  bool drops_first_space = false;
};

std::vector<Normalizer> normalizers_of(const nlohmann::json& description);
std::vector<PreTokenizer> pre_tokenizers_of(const nlohmann::json& description);
Decoder decoder_of(const nlohmann::json& description);
// The ids that a post-processor puts before a text. Those that it puts after are left out, as they would end
// a prompt that is to be continued.
std::vector<int64_t> prefix_of(const nlohmann::json& post_processor);

// Null if it is absent.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

}  // namespace sprat::text

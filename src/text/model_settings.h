// What the files beside an ONNX decoder say of it: genai_config.json, generation_config.json and config.json.
#pragma once

#include "sprat/text/tokenizer.h"

namespace sprat::text {

struct ModelSettings {
  std::optional<int64_t> context_length;
  std::optional<int64_t> head_size;
  std::vector<Token> end_tokens;
};

// `folder` is the model's, or empty if it has none. Throws Failure for a file that is damaged.
ModelSettings settings_beside(const std::filesystem::path& folder);

}  // namespace sprat::text

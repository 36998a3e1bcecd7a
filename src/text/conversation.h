// Makes a conversation fit a model's context.
#pragma once

#include "sprat/text/generator.h"

namespace sprat::text {

struct FittedChat {
  std::vector<Token> tokens;
  size_t dropped_messages = 0;
};

// Throws Failure if it does not fit. The result depends on the arguments alone, and a conversation that grows
// keeps its beginning for several turns, so the cache serves those.
FittedChat fit_chat(const Tokenizer& tokenizer, std::span<const Message> messages,
                    const GenerateOptions& options, int64_t context_length);

}  // namespace sprat::text

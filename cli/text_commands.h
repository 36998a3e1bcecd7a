// What generate, tokenize and bench with a tokenizer share.
#pragma once

#include <nlohmann/json.hpp>

#include "options.h"
#include "sprat/text.h"

namespace sprat::cli {

void print_json(const nlohmann::ordered_json& json);
// A terminal is spared a model's control characters. Anything else gets the text exactly.
void stream(std::string_view piece);

// Those of --messages, after that of --system.
std::vector<text::Message> messages_of(const TextOptions& options);
// With the template that --chat-template names.
text::GenerateOptions generate_options_of(const TextOptions& options);

// Answers each line of standard input.
void converse(text::Generator& generator, const Options& options);
// One generation, as --json prints it.
nlohmann::ordered_json json_of(const text::Generation& result);

}  // namespace sprat::cli

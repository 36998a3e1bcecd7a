// Chat templates, found and called as the transformers library does.
#pragma once

#include <map>

#include "sprat/text/tokenizer.h"
#include "text/marked_text.h"

namespace sprat::text {

// What the files beside a tokenizer say.
struct ChatSettings {
  struct Template {
    std::string source;
    std::string file;
  };

  std::map<std::string, Template> templates;        // A model's only one is "default".
  std::map<std::string, std::string> named_tokens;  // Spellings, under names such as "bos_token".
  bool names_tokens = false;                        // There is a file for those.
  std::optional<Error> damage;                      // It stops conversations, and nothing else.
};

ChatSettings chat_settings_in(const std::filesystem::path& folder);

// Those that a built-in format writes.
std::vector<std::string_view> special_tokens_of(ChatFormat format);

// In a built-in format, or else in the template that the options choose. Throws Failure.
MarkedText rendered_chat(const ChatSettings& settings, std::optional<ChatFormat> format,
                         std::span<const Message> messages, const ChatOptions& options);

}  // namespace sprat::text

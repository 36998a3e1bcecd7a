#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/result.h"

namespace sprat::text {

using Token = int32_t;

// What the spelling of a special token, such as `<|im_end|>`, becomes when it occurs in text.
enum class Specials { as_tokens, as_text };

enum class ChatFormat { chatml, llama3 };

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

// Between text and token ids. It never changes, copies share it, and any number of threads may use it at
// once.
class Tokenizer {
 public:
  // Hugging Face's tokenizer.json, tiktoken, SentencePiece or llama2.c, told from the content.
  static Result<Tokenizer> load(const std::filesystem::path& path);
  // The bytes are not needed once this returns.
  static Result<Tokenizer> load_from_memory(std::span<const std::byte> bytes);

  // The text must be UTF-8. No token is added to it.
  Result<std::vector<Token>> encode(std::string_view text, Specials specials = Specials::as_tokens) const;
  // The start of a text for a model to continue. By default the tokens that a tokenizer.json's post-processor
  // asks for come first; `begin_tokens` says otherwise how many. Those that the text spells itself count.
  Result<std::vector<Token>> encode_prompt(std::string_view text, std::optional<int> begin_tokens = {}) const;
  // A conversation up to where the assistant's answer begins. A message cannot spell a special token. The
  // default format is the one whose special tokens this tokenizer has.
  Result<std::vector<Token>> encode_chat(std::span<const Message> messages,
                                         std::optional<ChatFormat> format = {}) const;
  // Special tokens are left out, and broken UTF-8 becomes U+FFFD.
  Result<std::string> decode(std::span<const Token> tokens) const;

  const char* format() const;  // "huggingface", "tiktoken", "sentencepiece" or "llama2c".
  size_t size() const;
  std::optional<Token> begin_token() const;
  // Those that end a text or a turn.
  std::span<const Token> end_tokens() const;

  class Impl;

 private:
  friend class Generator;
  explicit Tokenizer(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace sprat::text

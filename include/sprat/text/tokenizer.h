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
  // Empty, or a JSON object with more for the template, such as "tool_calls", or "content" that is no string.
  std::string fields = {};
};

// From a JSON list of objects, as in [{"role": "user", "content": "Hello"}].
Result<std::vector<Message>> parse_messages(std::string_view json);

struct ChatOptions {
  // At most one of these three. The default is the model's own template or, if it has none, the format whose
  // special tokens the tokenizer has.
  std::optional<ChatFormat> format = {};
  std::string template_name = {};    // For a model with several.
  std::string template_source = {};  // In Jinja.
  // Empty, or a JSON object of variables for the template, such as "tools" or "enable_thinking".
  std::string variables = {};
  bool add_generation_prompt = true;  // Ends where the assistant's answer begins.
};

// What an encoder reads: a text, or a pair such as a question and a passage.
struct EncoderInput {
  std::string_view text;
  std::optional<std::string_view> pair = {};
};

enum class Padding { longest, max_length };

// What is not set is as the tokenizer.json says. If that says nothing, no text is cut, and all are padded to
// the longest.
struct BatchOptions {
  std::optional<size_t> max_length = {};  // With the added tokens. 0 means no limit.
  std::optional<Padding> padding = {};
};

// Each array is [rows, length], as a model's input of that name takes it.
struct Batch {
  size_t rows = 0;
  size_t length = 0;
  std::vector<int64_t> input_ids;
  std::vector<int64_t> token_type_ids;
  std::vector<int64_t> attention_mask;
};

// Between text and token ids. It never changes, copies share it, and any number of threads may use it at
// once.
class Tokenizer {
 public:
  // Hugging Face's tokenizer.json, tiktoken, SentencePiece or llama2.c, told from the content, or a folder
  // with a tokenizer.json. The chat templates come from the files beside it.
  static Result<Tokenizer> load(const std::filesystem::path& path);
  // The tokenizer's file beside a model's, or above its folder `onnx`.
  static Result<std::filesystem::path> find_beside(const std::filesystem::path& model);
  // The bytes are not needed once this returns.
  static Result<Tokenizer> load_from_memory(std::span<const std::byte> bytes);

  // The text must be UTF-8. No token is added to it.
  Result<std::vector<Token>> encode(std::string_view text, Specials specials = Specials::as_tokens) const;
  // The start of a text for a model to continue. By default the tokens that a tokenizer.json's post-processor
  // asks for come first; `begin_tokens` says otherwise how many. Those that the text spells itself count.
  Result<std::vector<Token>> encode_prompt(std::string_view text, std::optional<int> begin_tokens = {}) const;
  // A conversation in the model's chat template. A message cannot spell a special token.
  Result<std::vector<Token>> encode_chat(std::span<const Message> messages,
                                         const ChatOptions& options = {}) const;
  // The text that the template writes.
  Result<std::string> render_chat(std::span<const Message> messages, const ChatOptions& options = {}) const;
  // With the tokens that the post-processor puts around a text, cut and padded.
  Result<Batch> encode_batch(std::span<const EncoderInput> inputs, const BatchOptions& options = {}) const;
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

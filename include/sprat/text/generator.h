#pragma once

#include <functional>

#include "sprat/session.h"
#include "sprat/text/tokenizer.h"

namespace sprat::text {

struct Sampling {
  double temperature = 0.8;      // 0 always takes the likeliest token.
  int top_k = 0;                 // Draws from this many of the likeliest tokens; 0 means all.
  double top_p = 0.9;            // Then from the fewest of those whose probabilities add up to this.
  std::optional<uint64_t> seed;  // The default differs in every call.
  double min_p = 0;              // Last, leaves out those less likely than this share of the likeliest.
  // First of all, divides the logit of each token that the text has already, or multiplies a negative one.
  double repetition_penalty = 1;
};

struct GenerateOptions {
  std::optional<int64_t> max_tokens;  // New ones. The default is until the context is full.
  Sampling sampling;
  std::vector<Token> stop_tokens;  // Besides the end tokens of the model and the tokenizer.
  bool ignore_end = false;         // Goes on past those end tokens, as a benchmark must.
  ChatOptions chat = {};
  // Leaves out the oldest turns of a conversation that has too little room for the answer. The system message
  // stays. About a quarter of the context goes at a time, since what stays must be read again.
  bool drop_oldest = false;
};

enum class StopReason { end_token, max_tokens, context_full, cancelled };
const char* name_of(StopReason reason);

struct Generation {
  std::string text;
  std::vector<Token> tokens;  // The new ones, with the token that stopped it, which adds no text.
  StopReason stop = StopReason::cancelled;
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;     // Those of the prompt that the cache held already.
  size_t dropped_messages = 0;  // By `drop_oldest`.
  double prefill_ms = 0;        // Until the first new token is chosen.
  double decode_ms = 0;         // For the others, with sampling and the callback.
  // Of those two together, the time in the model and in choosing tokens.
  double model_ms = 0;
  double sampling_ms = 0;
  // When the model's last call began and ended, counted from the start.
  double last_call_start_ms = 0;
  double last_call_end_ms = 0;

  double prefill_tokens_per_s() const;
  double decode_tokens_per_s() const;
};

// Hears of each new token, with the whole UTF-8 characters that it completes, which may be none. Returning
// false cancels.
using OnToken = std::function<bool(Token token, std::string_view text)>;

// Generates text from a language model: a .pte from `export_llm` or optimum-executorch, or an ONNX decoder.
// It owns a Session, and serves one caller at a time.
//
// The key-value cache is kept between calls. Give each call the whole text or conversation: the model reads
// only from the first token that differs from what it has read.
class Generator {
 public:
  // Fails if the tokenizer's vocabulary cannot be the model's. `context_length` takes the place of an ONNX
  // model's own, and can only shorten a .pte's.
  static Result<Generator> create(const Model& model, const Tokenizer& tokenizer,
                                  const SessionOptions& options = {}, std::string_view method = {},
                                  std::optional<int64_t> context_length = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // Fails if `generate` would refuse this prompt.
  Result<void> check_prompt(std::span<const Token> prompt) const;
  // Continues a text. With the cache of a .pte, nothing is allocated after the second new token.
  Result<Generation> generate(std::span<const Token> prompt, const GenerateOptions& options = {},
                              const OnToken& on_token = {});
  // The assistant's next message.
  Result<Generation> chat(std::span<const Message> messages, const GenerateOptions& options = {},
                          const OnToken& on_token = {});

  // The same two in steps. Starting abandons any generation before it.
  Result<void> start(std::span<const Token> prompt, const GenerateOptions& options = {});
  Result<void> start_chat(std::span<const Message> messages, const GenerateOptions& options = {});
  // Calls the model once, for a part of the prompt or for a new token. Gives false, and does nothing, once
  // the generation has ended.
  Result<bool> step();
  // What the steps have made so far.
  const Generation& generation() const;

  // Makes the next call read its whole prompt.
  void clear_cache();
  // Makes the running `generate` return what it has. Any thread, or a signal handler, may call it.
  void cancel();

  // The most tokens that the model can read. It then gives one more.
  int64_t context_length() const;
  const Session& session() const;

 private:
  struct Impl;
  explicit Generator(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace sprat::text

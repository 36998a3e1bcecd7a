#include "sprat/text/generator.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/failure.h"
#include "text/formats.h"
#include "text/language_model.h"
#include "text/sampler.h"

namespace sprat::text {
namespace {

using Clock = std::chrono::steady_clock;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double rate(size_t tokens, double ms) { return ms > 0 ? 1000 * static_cast<double>(tokens) / ms : 0; }

// A model's vocabulary is often padded a little. A tokenizer may have spare special tokens that the model
// lacks, as Gemma 3's has one for images, and those are refused only in a prompt.
void require_same_vocabulary(const Tokenizer::Impl& tokenizer, size_t model_size) {
  constexpr size_t most_padding = 1024;
  const std::vector<std::string>& pieces = tokenizer.pieces;
  const auto lacks = [&](Token token) { return static_cast<size_t>(token) >= model_size; };
  const bool too_many = std::ranges::any_of(std::span(pieces).subspan(std::min(model_size, pieces.size())),
                                            [](const std::string& piece) { return !piece.empty(); }) ||
                        lacks(tokenizer.begin.value_or(0)) || std::ranges::any_of(tokenizer.ends, lacks);
  if (too_many || model_size > pieces.size() + pieces.size() / 10 + most_padding) {
    fail(
        Code::invalid_option,
        "the tokenizer has {} tokens and the model has {}, so they do not belong together. Use the tokenizer "
        "that came with the model",
        pieces.size(), model_size);
  }
}

}  // namespace

struct Generator::Impl {
  Impl(const Model& loaded, const Tokenizer& chosen, const SessionOptions& options, std::string_view method)
      : file(loaded), tokenizer(chosen.impl_), model(file, options, method) {
    for (const std::string& piece : tokenizer->pieces) longest_piece = std::max(longest_piece, piece.size());
    if (model.vocabulary_size() > 0) learn_vocabulary(static_cast<size_t>(model.vocabulary_size()));
  }

  void learn_vocabulary(size_t size) {
    require_same_vocabulary(*tokenizer, size);
    vocabulary_size = size;
  }

  void check(std::span<const Token> prompt) const {
    if (prompt.empty()) fail(Code::invalid_input, "the prompt has no tokens");
    if (std::ssize(prompt) > model.context_length()) {
      fail(Code::invalid_input,
           "the prompt has {} tokens, and the model's context holds {}. Shorten it, or export the model with "
           "a longer context",
           prompt.size(), model.context_length());
    }
    for (const Token token : prompt) {
      if (vocabulary_size && static_cast<size_t>(token) >= *vocabulary_size) {
        fail(Code::invalid_input, "the prompt has token {}, which is out of range: the model has {} tokens",
             token, *vocabulary_size);
      }
    }
  }

  bool stops_at(Token token, const GenerateOptions& options) const {
    const auto is_in = [&](std::span<const Token> tokens) { return std::ranges::count(tokens, token) != 0; };
    return is_in(options.stop_tokens) ||
           (!options.ignore_end && (is_in(model.end_tokens()) || is_in(tokenizer->ends)));
  }

  // None if it was cancelled.
  std::optional<Token> next_token(std::span<const Token> text, size_t& position, Sampler& sampler,
                                  Clock::time_point start, Generation& times) {
    std::span<const float> logits;
    while (position < text.size()) {
      if (cancelled) return std::nullopt;
      times.last_call_start_ms = ms_since(start);
      logits = model.read(text, position);
      times.last_call_end_ms = ms_since(start);
      times.model_ms += times.last_call_end_ms - times.last_call_start_ms;
    }
    if (!vocabulary_size) learn_vocabulary(logits.size());
    const Token token = sampler.choose(logits);
    times.sampling_ms += ms_since(start) - times.last_call_end_ms;
    return token;
  }

  Generation generate(std::span<const Token> prompt, const GenerateOptions& options,
                      const OnToken& on_token) {
    cancelled = false;
    check(prompt);
    if (options.max_tokens.value_or(0) < 0)
      fail(Code::invalid_option, "the number of new tokens cannot be negative");
    Sampler sampler(options.sampling);
    const int64_t room = model.context_length() - std::ssize(prompt) + 1;
    const auto most = static_cast<size_t>(std::min(room, options.max_tokens.value_or(room)));
    Generation result = {
        .stop = options.max_tokens == most ? StopReason::max_tokens : StopReason::context_full,
        .prompt_tokens = prompt.size()};
    std::vector<Token> text(prompt.begin(), prompt.end());
    text.reserve(prompt.size() + most);
    // The prompt decides whether the first new token starts the text, or ends a character.
    TextStream stream(*tokenizer);
    for (const Token token : prompt) stream.add(token, result.text);
    result.text.clear();
    result.text.reserve(std::min<size_t>(3 * (most * longest_piece + 4), 1 << 24));

    const Clock::time_point start = Clock::now();
    for (size_t position = 0, count = 1; count <= most; ++count) {
      const std::optional<Token> token = next_token(text, position, sampler, start, result);
      if (!token) {
        result.stop = StopReason::cancelled;
        break;
      }
      if (count == 1) result.prefill_ms = ms_since(start);
      text.push_back(*token);
      const size_t known = result.text.size();
      const bool ends = stops_at(*token, options);
      if (!ends) stream.add(*token, result.text);
      if (ends || count == most) stream.finish(result.text);
      if (on_token && !on_token(*token, std::string_view(result.text).substr(known))) cancelled = true;
      if (count > 1) result.decode_ms = ms_since(start) - result.prefill_ms;
      if (ends) {
        result.stop = StopReason::end_token;
        break;
      }
    }
    text.erase(text.begin(), text.begin() + std::ssize(prompt));
    result.tokens = std::move(text);
    return result;
  }

  Model file;
  std::shared_ptr<const Tokenizer::Impl> tokenizer;
  LanguageModel model;
  size_t longest_piece = 0;
  std::optional<size_t> vocabulary_size;  // The model's, from its file or else from its first logits.
  std::atomic<bool> cancelled = false;
};

const char* name_of(StopReason reason) {
  constexpr const char* names[] = {"end_token", "max_tokens", "context_full", "cancelled"};
  return names[static_cast<size_t>(reason)];
}

double Generation::prefill_tokens_per_s() const { return rate(prompt_tokens, prefill_ms); }
double Generation::decode_tokens_per_s() const { return rate(tokens.size() - 1, decode_ms); }

Generator::Generator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Result<Generator> Generator::create(const Model& model, const Tokenizer& tokenizer,
                                    const SessionOptions& options, std::string_view method) {
  return guarded({}, [&] { return Generator(std::make_unique<Impl>(model, tokenizer, options, method)); });
}

Result<void> Generator::check_prompt(std::span<const Token> prompt) const {
  return guarded({}, [&] { impl_->check(prompt); });
}

Result<Generation> Generator::generate(std::span<const Token> prompt, const GenerateOptions& options,
                                       const OnToken& on_token) {
  return guarded({}, [&] { return impl_->generate(prompt, options, on_token); });
}

void Generator::cancel() { impl_->cancelled = true; }
int64_t Generator::context_length() const { return impl_->model.context_length(); }
const Session& Generator::session() const { return impl_->model.session(); }

}  // namespace sprat::text

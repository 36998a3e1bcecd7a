#include "sprat/text/generator.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/failure.h"
#include "text/conversation.h"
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
  Impl(const Model& file, const Tokenizer& chosen, const SessionOptions& options, std::string_view method,
       std::optional<int64_t> context_length)
      : tokenizer(chosen), vocabulary(*chosen.impl_), model(file, options, method, context_length) {
    for (const std::string& piece : vocabulary.pieces) longest_piece = std::max(longest_piece, piece.size());
    if (model.vocabulary_size() > 0) learn_vocabulary(static_cast<size_t>(model.vocabulary_size()));
  }

  void learn_vocabulary(size_t size) {
    require_same_vocabulary(vocabulary, size);
    vocabulary_size = size;
  }

  void check(std::span<const Token> prompt) const {
    if (prompt.empty()) fail(Code::invalid_input, "the prompt has no tokens");
    if (std::ssize(prompt) > model.context_length()) {
      fail(Code::invalid_input,
           "the prompt has {} tokens, and the model's context holds {}. Shorten it, or give the model a "
           "longer "
           "context",
           prompt.size(), model.context_length());
    }
    for (const Token token : prompt) {
      if (vocabulary_size && static_cast<size_t>(token) >= *vocabulary_size) {
        fail(Code::invalid_input, "the prompt has token {}, which is out of range: the model has {} tokens",
             token, *vocabulary_size);
      }
    }
  }

  bool stops_at(Token token) const {
    const auto is_in = [&](std::span<const Token> tokens) { return std::ranges::count(tokens, token) != 0; };
    return is_in(run->stop_tokens) ||
           (!run->ignore_end && (is_in(model.end_tokens()) || is_in(vocabulary.ends)));
  }

  void start(std::span<const Token> prompt, const GenerateOptions& options) {
    cancelled = false;
    run.reset();
    check(prompt);
    if (options.max_tokens.value_or(0) < 0)
      fail(Code::invalid_option, "the number of new tokens cannot be negative");
    const Sampler sampler(options.sampling);
    const int64_t room = model.context_length() - std::ssize(prompt) + 1;
    const auto most = static_cast<size_t>(std::min(room, options.max_tokens.value_or(room)));
    const StopReason limit = options.max_tokens == most ? StopReason::max_tokens : StopReason::context_full;
    text.assign(prompt.begin(), prompt.end());  // Before `result` goes, whose tokens they may be.
    text.reserve(prompt.size() + most);
    result = {.prompt_tokens = prompt.size()};
    if (most == 0) {
      result.stop = limit;
      return;
    }
    result.cached_tokens = model.resume(text);
    result.tokens.reserve(most);
    result.text.reserve(std::min<size_t>(3 * std::min<size_t>(most, 1 << 16) * longest_piece + 12, 1 << 24));
    run.emplace(Run{sampler, TextStream(vocabulary), options.stop_tokens, options.ignore_end, most, limit});
  }

  // The prompt decides whether the first new token starts the text, or ends a character. An answer is a text
  // of its own.
  void start_continuing(std::span<const Token> prompt, const GenerateOptions& options) {
    start(prompt, options);
    if (!run) return;
    for (const Token token : text) run->stream.add(token, result.text);
    result.text.clear();
  }

  void start_answering(std::span<const Message> messages, const GenerateOptions& options) {
    run.reset();
    const FittedChat chat = fit_chat(tokenizer, messages, options, model.context_length());
    start(chat.tokens, options);
    result.dropped_messages = chat.dropped_messages;
  }

  void add(Token token) {
    text.push_back(token);
    result.tokens.push_back(token);
    const bool ends = stops_at(token);
    if (!ends) run->stream.add(token, result.text);
    if (!ends && result.tokens.size() < run->most) return;
    run->stream.finish(result.text);
    result.stop = ends ? StopReason::end_token : run->limit;
    run.reset();
  }

  bool step() {
    if (cancelled) run.reset();
    if (!run) return false;
    const Clock::time_point begun = run->begun;
    result.last_call_start_ms = ms_since(begun);
    const std::span<const float> logits = model.read(text);
    result.last_call_end_ms = ms_since(begun);
    result.model_ms += result.last_call_end_ms - result.last_call_start_ms;
    if (logits.empty()) return true;
    if (!vocabulary_size) learn_vocabulary(logits.size());
    add(run->sampler.choose(logits, text));
    const double now = ms_since(begun);
    result.sampling_ms += now - result.last_call_end_ms;
    if (result.tokens.size() == 1) result.prefill_ms = now;
    result.decode_ms = now - result.prefill_ms;
    return true;
  }

  Generation finish(const OnToken& on_token) {
    for (size_t tokens = 0, bytes = 0; step(); tokens = result.tokens.size(), bytes = result.text.size()) {
      if (result.tokens.size() == tokens || !on_token) continue;
      if (!on_token(result.tokens.back(), std::string_view(result.text).substr(bytes))) cancelled = true;
    }
    return result;
  }

  // A generation that has not ended.
  struct Run {
    Sampler sampler;
    TextStream stream;
    std::vector<Token> stop_tokens;
    bool ignore_end;
    size_t most;       // New tokens.
    StopReason limit;  // What it means to reach that.
    Clock::time_point begun = Clock::now();
  };

  Tokenizer tokenizer;
  const Tokenizer::Impl& vocabulary;
  LanguageModel model;
  size_t longest_piece = 0;
  std::optional<size_t> vocabulary_size;  // The model's, from its file or else from its first logits.
  std::atomic<bool> cancelled = false;
  std::vector<Token> text;  // The prompt and the new tokens.
  std::optional<Run> run;
  Generation result;
};

const char* name_of(StopReason reason) {
  constexpr const char* names[] = {"end_token", "max_tokens", "context_full", "cancelled"};
  return names[static_cast<size_t>(reason)];
}

double Generation::prefill_tokens_per_s() const { return rate(prompt_tokens - cached_tokens, prefill_ms); }
double Generation::decode_tokens_per_s() const { return rate(tokens.size() - 1, decode_ms); }

Generator::Generator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Result<Generator> Generator::create(const Model& model, const Tokenizer& tokenizer,
                                    const SessionOptions& options, std::string_view method,
                                    std::optional<int64_t> context_length) {
  return guarded({}, [&] {
    return Generator(std::make_unique<Impl>(model, tokenizer, options, method, context_length));
  });
}

Result<void> Generator::check_prompt(std::span<const Token> prompt) const {
  return guarded({}, [&] { impl_->check(prompt); });
}

Result<Generation> Generator::generate(std::span<const Token> prompt, const GenerateOptions& options,
                                       const OnToken& on_token) {
  return guarded({}, [&] {
    impl_->start_continuing(prompt, options);
    return impl_->finish(on_token);
  });
}

Result<Generation> Generator::chat(std::span<const Message> messages, const GenerateOptions& options,
                                   const OnToken& on_token) {
  return guarded({}, [&] {
    impl_->start_answering(messages, options);
    return impl_->finish(on_token);
  });
}

Result<void> Generator::start(std::span<const Token> prompt, const GenerateOptions& options) {
  return guarded({}, [&] { impl_->start_continuing(prompt, options); });
}

Result<void> Generator::start_chat(std::span<const Message> messages, const GenerateOptions& options) {
  return guarded({}, [&] { impl_->start_answering(messages, options); });
}

Result<bool> Generator::step() {
  Result<bool> stepped = guarded({}, [&] { return impl_->step(); });
  if (!stepped) impl_->run.reset();
  return stepped;
}

const Generation& Generator::generation() const { return impl_->result; }

void Generator::clear_cache() {
  impl_->run.reset();
  impl_->model.forget();
}

void Generator::cancel() { impl_->cancelled = true; }
int64_t Generator::context_length() const { return impl_->model.context_length(); }
const Session& Generator::session() const { return impl_->model.session(); }

}  // namespace sprat::text

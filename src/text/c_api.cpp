#include "sprat/text/c_api.h"

#include <algorithm>
#include <cstdlib>

#include "api/c_handles.h"
#include "base/system.h"
#include "sprat/text.h"

struct sprat_tokenizer {
  sprat::text::Tokenizer tokenizer;
};

struct sprat_messages {
  std::vector<sprat::text::Message> messages;
};

struct sprat_batch {
  sprat::text::Batch batch;
};

struct sprat_generator {
  sprat::text::Tokenizer tokenizer;
  sprat::text::Generator generator;
};

struct sprat_generate_options {
  sprat::text::GenerateOptions options;
};

namespace sprat::c {
namespace {

static_assert(SPRAT_STOP_CANCELLED == static_cast<int>(text::StopReason::cancelled));

void require_success(const Result<void>& result) {
  if (!result) throw Failure(result.error());
}

template <class Change>
sprat_error* change_options(sprat_generate_options* options, Change change) {
  return attempt([&] { change(given(options, "options").options); });
}

text::GenerateOptions options_of(const sprat_generate_options* chosen) {
  return chosen == nullptr ? text::GenerateOptions() : chosen->options;
}

template <class T>
std::span<const T> span_of(const T* first, size_t count, const char* name) {
  return {count == 0 ? first : &given(first, name), count};
}

// Gives the caller a copy of what `make` returns, with a zero after it.
template <class T, class Make>
sprat_error* hand_out(T** items, size_t* count, Make make) {
  return attempt([&] {
    given(items, "result") = nullptr;
    given(count, "count") = 0;
    const auto made = unwrap(make());
    *items = static_cast<T*>(std::calloc(made.size() + 1, sizeof(T)));
    if (*items == nullptr) throw std::bad_alloc();
    std::ranges::copy(made, *items);
    *count = made.size();
  });
}

template <class Handle, class Make>
sprat_error* create_handle(Handle** handle, Make make) {
  return attempt([&] {
    given(handle, "result") = nullptr;
    *handle = new Handle{unwrap(make())};
  });
}

const text::Tokenizer& tokenizer_of(const sprat_tokenizer* handle) {
  return given(handle, "tokenizer").tokenizer;
}

}  // namespace
}  // namespace sprat::c

using namespace sprat::c;

void sprat_free(void* memory) { std::free(memory); }

sprat_error* sprat_messages_create(sprat_messages** messages) { return sprat_messages_parse("[]", messages); }

sprat_error* sprat_messages_parse(const char* json, sprat_messages** messages) {
  return create_handle(messages, [&] { return sprat::text::parse_messages(&given(json, "json")); });
}

sprat_error* sprat_messages_add(sprat_messages* messages, const char* role, const char* content) {
  return attempt([&] {
    given(messages, "messages").messages.push_back({&given(role, "role"), &given(content, "content")});
  });
}

void sprat_messages_free(sprat_messages* messages) { delete messages; }

sprat_error* sprat_generate_options_create(sprat_generate_options** options) {
  return create_options(options);
}
void sprat_generate_options_free(sprat_generate_options* options) { delete options; }

sprat_error* sprat_generate_options_set_max_tokens(sprat_generate_options* options, int64_t count) {
  return change_options(options, [&](auto& own) { own.max_tokens = count; });
}
sprat_error* sprat_generate_options_set_temperature(sprat_generate_options* options, double temperature) {
  return change_options(options, [&](auto& own) { own.sampling.temperature = temperature; });
}
sprat_error* sprat_generate_options_set_top_k(sprat_generate_options* options, int32_t count) {
  return change_options(options, [&](auto& own) { own.sampling.top_k = count; });
}
sprat_error* sprat_generate_options_set_top_p(sprat_generate_options* options, double share) {
  return change_options(options, [&](auto& own) { own.sampling.top_p = share; });
}
sprat_error* sprat_generate_options_set_min_p(sprat_generate_options* options, double share) {
  return change_options(options, [&](auto& own) { own.sampling.min_p = share; });
}
sprat_error* sprat_generate_options_set_repetition_penalty(sprat_generate_options* options, double penalty) {
  return change_options(options, [&](auto& own) { own.sampling.repetition_penalty = penalty; });
}
sprat_error* sprat_generate_options_set_seed(sprat_generate_options* options, uint64_t seed) {
  return change_options(options, [&](auto& own) { own.sampling.seed = seed; });
}
sprat_error* sprat_generate_options_add_stop_token(sprat_generate_options* options, int32_t token) {
  return change_options(options, [&](auto& own) { own.stop_tokens.push_back(token); });
}
sprat_error* sprat_generate_options_set_ignore_end(sprat_generate_options* options, int32_t enabled) {
  return change_options(options, [&](auto& own) { own.ignore_end = enabled != 0; });
}
sprat_error* sprat_generate_options_set_drop_oldest(sprat_generate_options* options, int32_t enabled) {
  return change_options(options, [&](auto& own) { own.drop_oldest = enabled != 0; });
}
sprat_error* sprat_generate_options_set_template_name(sprat_generate_options* options, const char* name) {
  return change_options(options, [&](auto& own) { own.chat.template_name = text_of(name); });
}
sprat_error* sprat_generate_options_set_template(sprat_generate_options* options, const char* source) {
  return change_options(options, [&](auto& own) { own.chat.template_source = text_of(source); });
}
sprat_error* sprat_generate_options_set_template_variables(sprat_generate_options* options,
                                                           const char* json) {
  return change_options(options, [&](auto& own) { own.chat.variables = text_of(json); });
}

sprat_error* sprat_tokenizer_load(const char* path, sprat_tokenizer** tokenizer) {
  return create_handle(tokenizer,
                       [&] { return sprat::text::Tokenizer::load(sprat::utf8_path(&given(path, "path"))); });
}

sprat_error* sprat_tokenizer_load_from_memory(const void* bytes, size_t size, sprat_tokenizer** tokenizer) {
  return create_handle(tokenizer, [&] {
    return sprat::text::Tokenizer::load_from_memory(
        span_of(static_cast<const std::byte*>(bytes), size, "bytes"));
  });
}

void sprat_tokenizer_free(sprat_tokenizer* tokenizer) { delete tokenizer; }

size_t sprat_tokenizer_size(const sprat_tokenizer* tokenizer) {
  return tokenizer == nullptr ? 0 : tokenizer->tokenizer.size();
}

sprat_error* sprat_tokenizer_encode(const sprat_tokenizer* tokenizer, const char* text, size_t size,
                                    int32_t specials, int32_t** tokens, size_t* count) {
  using enum sprat::text::Specials;
  return hand_out(tokens, count, [&] {
    return tokenizer_of(tokenizer).encode({span_of(text, size, "text").data(), size},
                                          specials != 0 ? as_tokens : as_text);
  });
}

sprat_error* sprat_tokenizer_encode_chat(const sprat_tokenizer* tokenizer, const sprat_messages* messages,
                                         const sprat_generate_options* options, int32_t** tokens,
                                         size_t* count) {
  return hand_out(tokens, count, [&] {
    return tokenizer_of(tokenizer).encode_chat(given(messages, "messages").messages,
                                               options_of(options).chat);
  });
}

sprat_error* sprat_tokenizer_decode(const sprat_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                    char** text, size_t* size) {
  size_t unwanted = 0;
  return hand_out(text, size == nullptr ? &unwanted : size,
                  [&] { return tokenizer_of(tokenizer).decode(span_of(tokens, count, "tokens")); });
}

sprat_error* sprat_tokenizer_encode_batch(const sprat_tokenizer* tokenizer, const char* const* texts,
                                          const char* const* pairs, size_t count, int64_t max_length,
                                          sprat_batch** batch) {
  return create_handle(batch, [&] {
    std::vector<sprat::text::EncoderInput> inputs;
    for (const char* text : span_of(texts, count, "texts")) inputs.push_back({&given(text, "a text")});
    for (size_t i = 0; i < count && pairs != nullptr; ++i) inputs[i].pair = &given(pairs[i], "a pair");
    sprat::text::BatchOptions options;
    if (max_length >= 0) options.max_length = static_cast<size_t>(std::min<int64_t>(max_length, INT32_MAX));
    return tokenizer_of(tokenizer).encode_batch(inputs, options);
  });
}

sprat_error* sprat_batch_tensor(const sprat_batch* batch, const char* name, sprat_tensor* tensor) {
  return attempt([&] {
    const sprat::text::Batch& own = given(batch, "batch").batch;
    const std::string_view wanted = text_of(name);
    const std::vector<int64_t>* values = wanted == "input_ids"        ? &own.input_ids
                                         : wanted == "token_type_ids" ? &own.token_type_ids
                                         : wanted == "attention_mask" ? &own.attention_mask
                                                                      : nullptr;
    if (values == nullptr) {
      fail(sprat::Code::not_found, "a batch has input_ids, token_type_ids and attention_mask, and no '{}'",
           sprat::printable(wanted));
    }
    given(tensor, "tensor") = {
        SPRAT_INT64, 2, {static_cast<int64_t>(own.rows), static_cast<int64_t>(own.length)}, values->data()};
  });
}

void sprat_batch_free(sprat_batch* batch) { delete batch; }

sprat_error* sprat_generator_create(const sprat_model* model, const sprat_tokenizer* tokenizer,
                                    const sprat_session_options* options, int64_t context_length,
                                    sprat_generator** generator) {
  return attempt([&] {
    given(generator, "generator") = nullptr;
    std::optional<int64_t> context;
    if (context_length != 0) context = context_length;
    *generator = new sprat_generator{
        tokenizer_of(tokenizer),
        unwrap(sprat::text::Generator::create(given(model, "model").model, tokenizer_of(tokenizer),
                                              options == nullptr ? sprat::SessionOptions() : options->options,
                                              {}, context))};
  });
}

void sprat_generator_free(sprat_generator* generator) { delete generator; }

int64_t sprat_generator_context_length(const sprat_generator* generator) {
  return generator == nullptr ? 0 : generator->generator.context_length();
}

sprat_error* sprat_generator_start(sprat_generator* generator, const char* prompt,
                                   const sprat_generate_options* options) {
  return attempt([&] {
    const auto tokens =
        unwrap(given(generator, "generator").tokenizer.encode_prompt(&given(prompt, "prompt")));
    require_success(generator->generator.start(tokens, options_of(options)));
  });
}

sprat_error* sprat_generator_start_tokens(sprat_generator* generator, const int32_t* tokens, size_t count,
                                          const sprat_generate_options* options) {
  return attempt([&] {
    require_success(
        given(generator, "generator").generator.start(span_of(tokens, count, "tokens"), options_of(options)));
  });
}

sprat_error* sprat_generator_start_chat(sprat_generator* generator, const sprat_messages* messages,
                                        const sprat_generate_options* options) {
  return attempt([&] {
    require_success(given(generator, "generator")
                        .generator.start_chat(given(messages, "messages").messages, options_of(options)));
  });
}

sprat_error* sprat_generator_next(sprat_generator* generator, const char** piece) {
  return attempt([&] {
    given(piece, "piece") = nullptr;
    const std::string& text = given(generator, "generator").generator.generation().text;
    const size_t known = text.size();
    while (text.size() == known) {
      if (!unwrap(generator->generator.step())) return;
    }
    *piece = text.c_str() + known;
  });
}

sprat_error* sprat_generator_generation(const sprat_generator* generator, sprat_generation* generation) {
  return attempt([&] {
    const sprat::text::Generation& own = given(generator, "generator").generator.generation();
    given(generation, "generation") = {
        own.text.c_str(),  own.text.size(),   own.tokens.data(),    own.tokens.size(),
        own.prompt_tokens, own.cached_tokens, own.dropped_messages, static_cast<int32_t>(own.stop),
        own.prefill_ms,    own.decode_ms};
  });
}

void sprat_generator_cancel(sprat_generator* generator) {
  if (generator != nullptr) generator->generator.cancel();
}

void sprat_generator_clear_cache(sprat_generator* generator) {
  if (generator != nullptr) generator->generator.clear_cache();
}

/* Tokenizers and text generation for C99, by the rules of sprat/c_api.h. Texts are UTF-8.
 *
 * Messages are JSON, as in [{"role": "user", "content": "Hello"}], or are added to a sprat_messages one by
 * one. */
#ifndef SPRAT_TEXT_C_API_H
#define SPRAT_TEXT_C_API_H

#include "sprat/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sprat_tokenizer sprat_tokenizer; /* Never changes. Any number of threads may use it at once. */
typedef struct sprat_messages sprat_messages;   /* A conversation. */
typedef struct sprat_batch sprat_batch;         /* An encoder's inputs. */
typedef struct sprat_generator sprat_generator; /* A model with its cache, for one caller at a time. */
typedef struct sprat_generate_options sprat_generate_options;

enum { SPRAT_STOP_END_TOKEN, SPRAT_STOP_MAX_TOKENS, SPRAT_STOP_CONTEXT_FULL, SPRAT_STOP_CANCELLED };

/* What a generation has made so far. The pointers are valid until the generator's next call. */
typedef struct {
  const char* text; /* Ends with a zero byte. */
  size_t text_size;
  const int32_t* tokens;
  size_t token_count;
  size_t prompt_tokens;
  size_t cached_tokens; /* Those of the prompt that the cache held already. */
  size_t dropped_messages;
  int32_t stop; /* Why it ended, once it has. */
  double prefill_ms;
  double decode_ms;
} sprat_generation;

/* For the tokens and texts that a tokenizer gives. */
void sprat_free(void* memory);

sprat_error* sprat_messages_create(sprat_messages** messages);
sprat_error* sprat_messages_parse(const char* json, sprat_messages** messages);
sprat_error* sprat_messages_add(sprat_messages* messages, const char* role, const char* content);
void sprat_messages_free(sprat_messages* messages);

/* Options start at their defaults, as `GenerateOptions` in generator.h has them. They are copied, and may be
 * NULL. Their ranges are checked where they are used. */
sprat_error* sprat_generate_options_create(sprat_generate_options** options);
void sprat_generate_options_free(sprat_generate_options* options);
sprat_error* sprat_generate_options_set_max_tokens(sprat_generate_options* options, int64_t count);
sprat_error* sprat_generate_options_set_temperature(sprat_generate_options* options, double temperature);
sprat_error* sprat_generate_options_set_top_k(sprat_generate_options* options, int32_t count);
sprat_error* sprat_generate_options_set_top_p(sprat_generate_options* options, double share);
sprat_error* sprat_generate_options_set_min_p(sprat_generate_options* options, double share);
sprat_error* sprat_generate_options_set_repetition_penalty(sprat_generate_options* options, double penalty);
sprat_error* sprat_generate_options_set_seed(sprat_generate_options* options, uint64_t seed);
sprat_error* sprat_generate_options_add_stop_token(sprat_generate_options* options, int32_t token);
sprat_error* sprat_generate_options_set_ignore_end(sprat_generate_options* options, int32_t enabled);
sprat_error* sprat_generate_options_set_drop_oldest(sprat_generate_options* options, int32_t enabled);
/* One of the model's chat templates, a template of your own in Jinja, and a JSON object of its variables. */
sprat_error* sprat_generate_options_set_template_name(sprat_generate_options* options, const char* name);
sprat_error* sprat_generate_options_set_template(sprat_generate_options* options, const char* source);
sprat_error* sprat_generate_options_set_template_variables(sprat_generate_options* options, const char* json);

/* A tokenizer's file, or a folder with a tokenizer.json. The chat templates come from beside it. */
sprat_error* sprat_tokenizer_load(const char* path, sprat_tokenizer** tokenizer);
sprat_error* sprat_tokenizer_load_from_memory(const void* bytes, size_t size, sprat_tokenizer** tokenizer);
/* Its generators stay usable. */
void sprat_tokenizer_free(sprat_tokenizer* tokenizer);
size_t sprat_tokenizer_size(const sprat_tokenizer* tokenizer);
/* Adds no token. The spelling of a special token becomes that token if `specials` is not 0. */
sprat_error* sprat_tokenizer_encode(const sprat_tokenizer* tokenizer, const char* text, size_t size,
                                    int32_t specials, int32_t** tokens, size_t* count);
/* Up to where the assistant's answer begins. */
sprat_error* sprat_tokenizer_encode_chat(const sprat_tokenizer* tokenizer, const sprat_messages* messages,
                                         const sprat_generate_options* options, int32_t** tokens,
                                         size_t* count);
/* The text ends with a zero byte. `size` may be NULL. */
sprat_error* sprat_tokenizer_decode(const sprat_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                    char** text, size_t* size);

/* With the tokens that an encoder needs around each text, cut and padded. `pairs` has a second text for each,
 * or is NULL. A `max_length` of 0 is no limit, and a negative one is the file's. */
sprat_error* sprat_tokenizer_encode_batch(const sprat_tokenizer* tokenizer, const char* const* texts,
                                          const char* const* pairs, size_t count, int64_t max_length,
                                          sprat_batch** batch);
/* "input_ids", "token_type_ids" or "attention_mask", as int64 [texts, length]. It lives as long as the batch.
 */
sprat_error* sprat_batch_tensor(const sprat_batch* batch, const char* name, sprat_tensor* tensor);
void sprat_batch_free(sprat_batch* batch);

/* `options` may be NULL. A `context_length` of 0 is the model's own. */
sprat_error* sprat_generator_create(const sprat_model* model, const sprat_tokenizer* tokenizer,
                                    const sprat_session_options* options, int64_t context_length,
                                    sprat_generator** generator);
void sprat_generator_free(sprat_generator* generator);
int64_t sprat_generator_context_length(const sprat_generator* generator);
/* Give each the whole text or conversation. The model reads only what its cache lacks. */
sprat_error* sprat_generator_start(sprat_generator* generator, const char* prompt,
                                   const sprat_generate_options* options);
sprat_error* sprat_generator_start_tokens(sprat_generator* generator, const int32_t* tokens, size_t count,
                                          const sprat_generate_options* options);
sprat_error* sprat_generator_start_chat(sprat_generator* generator, const sprat_messages* messages,
                                        const sprat_generate_options* options);
/* The next whole characters, or NULL at the end. They are valid until the generator's next call. */
sprat_error* sprat_generator_next(sprat_generator* generator, const char** piece);
sprat_error* sprat_generator_generation(const sprat_generator* generator, sprat_generation* generation);
/* Ends the generation. Any thread, or a signal handler, may call it. */
void sprat_generator_cancel(sprat_generator* generator);
/* Makes the next start read its whole prompt. */
void sprat_generator_clear_cache(sprat_generator* generator);

#ifdef __cplusplus
}
#endif

#endif

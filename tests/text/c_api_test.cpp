// The C functions against the C++ ones that they wrap.
#include "sprat/text/c_api.h"

#include <gtest/gtest.h>

#include "base/failure.h"
#include "sprat/text.h"

namespace sprat::text {
namespace {

constexpr const char* decoder_file = SPRAT_SOURCE_DIR "/tests/text/data/decoders/builder_llama/model.onnx";
constexpr const char* smol_file = SPRAT_SOURCE_DIR "/tests/text/data/smol.json";

std::string message_of(sprat_error* error) {
  std::string message = sprat_error_message(error);
  sprat_error_free(error);
  return message;
}

void ok(sprat_error* error) { ASSERT_EQ(message_of(error), ""); }

TEST(TextInC, HoldsAConversation) {
  sprat_model* model = nullptr;
  sprat_tokenizer* tokenizer = nullptr;
  sprat_generator* generator = nullptr;
  sprat_generate_options* options = nullptr;
  sprat_messages* messages = nullptr;
  ok(sprat_model_load(decoder_file, nullptr, &model));
  ok(sprat_tokenizer_load(smol_file, &tokenizer));
  ok(sprat_generator_create(model, tokenizer, nullptr, 100, &generator));
  sprat_model_free(model);
  sprat_tokenizer_free(tokenizer);
  EXPECT_EQ(sprat_generator_context_length(generator), 100);
  ok(sprat_generate_options_create(&options));
  ok(sprat_generate_options_set_max_tokens(options, 8));
  ok(sprat_generate_options_set_seed(options, 5));
  ok(sprat_generate_options_set_min_p(options, 0.2));
  ok(sprat_generate_options_set_repetition_penalty(options, 1.3));
  ok(sprat_messages_parse(R"([{"role": "system", "content": "S"}])", &messages));

  Generator twin =
      unwrap(Generator::create(unwrap(Model::load(decoder_file)), unwrap(Tokenizer::load(smol_file))));
  std::vector<Message> said = {{"system", "S"}};
  for (const char* question : {"Hi", "And?"}) {
    said.push_back({"user", question});
    const Generation expected = unwrap(
        twin.chat(said, {.max_tokens = 8, .sampling = {.seed = 5, .min_p = 0.2, .repetition_penalty = 1.3}}));
    said.push_back({"assistant", expected.text});

    ok(sprat_messages_add(messages, "user", question));
    ok(sprat_generator_start_chat(generator, messages, options));
    std::string streamed;
    for (const char* piece = ""; piece != nullptr; ok(sprat_generator_next(generator, &piece)))
      streamed += piece;
    sprat_generation made;
    ok(sprat_generator_generation(generator, &made));
    ok(sprat_messages_add(messages, "assistant", made.text));
    EXPECT_EQ(streamed, expected.text);
    EXPECT_EQ(std::vector(made.tokens, made.tokens + made.token_count), expected.tokens);
    EXPECT_EQ(made.cached_tokens, expected.cached_tokens);
    EXPECT_EQ(made.stop, SPRAT_STOP_MAX_TOKENS);
  }

  const char* piece = "";
  ok(sprat_generator_start(generator, "a", nullptr));
  sprat_generator_cancel(generator);
  ok(sprat_generator_next(generator, &piece));
  EXPECT_EQ(piece, nullptr);
  EXPECT_EQ(message_of(sprat_generator_start(generator, nullptr, nullptr)), "'prompt' is NULL");
  sprat_messages_free(messages);
  sprat_generate_options_free(options);
  sprat_generator_free(generator);
}

TEST(TextInC, EncodesAndDecodes) {
  const char* file = SPRAT_SOURCE_DIR "/tests/text/data/word_piece.json";
  const Tokenizer twin = unwrap(Tokenizer::load(file));
  sprat_tokenizer* tokenizer = nullptr;
  ok(sprat_tokenizer_load(file, &tokenizer));
  int32_t* tokens = nullptr;
  size_t count = 0;
  char* text = nullptr;
  ok(sprat_tokenizer_encode(tokenizer, "The world, and more", 9, 1, &tokens, &count));
  EXPECT_EQ(std::vector(tokens, tokens + count), unwrap(twin.encode("The world")));
  ok(sprat_tokenizer_decode(tokenizer, tokens, count, &text, nullptr));
  EXPECT_STREQ(text, "the world");
  sprat_free(tokens);
  sprat_free(text);

  const char* texts[] = {"a", "the many"};
  sprat_batch* batch = nullptr;
  sprat_tensor types;
  ok(sprat_tokenizer_encode_batch(tokenizer, texts, texts, 2, -1, &batch));
  ok(sprat_batch_tensor(batch, "token_type_ids", &types));
  const auto* first = static_cast<const int64_t*>(types.data);
  const EncoderInput inputs[] = {{texts[0], texts[0]}, {texts[1], texts[1]}};
  EXPECT_EQ(std::vector(first, first + types.shape[0] * types.shape[1]),
            unwrap(twin.encode_batch(inputs)).token_type_ids);
  EXPECT_NE(message_of(sprat_batch_tensor(batch, "pixels", &types)).find("no 'pixels'"), std::string::npos);
  sprat_batch_free(batch);
  sprat_tokenizer_free(tokenizer);
}

}  // namespace
}  // namespace sprat::text

#include <gtest/gtest.h>

#include <cmath>

#include "base/bytes.h"
#include "base/failure.h"
#include "runtime/allocations.h"
#include "sprat/text.h"
#include "text/sampler.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

std::string data(const char* name) { return SPRAT_SOURCE_DIR "/tests/text/data/" + std::string(name); }

class GeneratorTest : public testing::Test {
 protected:
  const Tokenizer tokenizer = unwrap(Tokenizer::load(data("smol.json")));
  Generator generator =
      unwrap(Generator::create(unwrap(Model::load(data("custom_8da4w.pte"))), tokenizer, {.threads = 2}));
  const std::vector<Token> prompt = {70, 80, 90};
  const GenerateOptions options = {
      .max_tokens = 30, .sampling = {.top_k = 50, .seed = 1}, .ignore_end = true};
};

TEST_F(GeneratorTest, DecodingAllocatesNothing) {
  std::vector<long> counts;
  counts.reserve(30);
  unwrap(generator.generate(prompt, options, [&](Token, std::string_view) {
    counts.push_back(test::allocations);
    return true;
  }));
  ASSERT_EQ(counts.size(), 30U);
  EXPECT_EQ(counts[1], counts.back());
}

TEST_F(GeneratorTest, StreamsWholeCharacters) {
  std::string streamed;
  const Generation result = unwrap(generator.generate(prompt, options, [&](Token, std::string_view piece) {
    EXPECT_EQ(find_broken_utf8(piece), std::string_view::npos);
    streamed += piece;
    return true;
  }));
  EXPECT_EQ(streamed, result.text);
  EXPECT_EQ(streamed, unwrap(tokenizer.decode(result.tokens)));
}

TEST_F(GeneratorTest, CanBeCancelledAndUsedAgain) {
  const Generation whole = unwrap(generator.generate(prompt, options));
  for (const bool by_result : {true, false}) {
    int count = 0;
    const Generation part = unwrap(generator.generate(prompt, options, [&](Token, std::string_view) {
      if (++count == 4 && !by_result) generator.cancel();
      return count != 4 || !by_result;
    }));
    EXPECT_EQ(part.stop, StopReason::cancelled);
    EXPECT_EQ(part.tokens, std::vector(whole.tokens.begin(), whole.tokens.begin() + 4));
  }
}

TEST(Tokenizer, LoadsFromMemoryThatThenGoes) {
  for (const char* name : {"smol.json", "tiktoken.model", "unigram.model", "llama2c.bin"}) {
    const Bytes file = Bytes::from_file(data(name));
    std::vector<std::byte> bytes(file.data(), file.data() + file.size());
    const Tokenizer tokenizer = unwrap(Tokenizer::load_from_memory(bytes));
    std::ranges::fill(bytes, std::byte{0});
    const char* text = "the\tfirst \uFB01sh";
    EXPECT_EQ(unwrap(tokenizer.encode(text)), unwrap(unwrap(Tokenizer::load(data(name))).encode(text)))
        << name;
  }
  EXPECT_EQ(Tokenizer::load_from_memory({}).error().code, Code::unknown_format);
  const std::string_view page = "\n<!DOCTYPE html>";
  const Error error = Tokenizer::load_from_memory(std::as_bytes(std::span(page))).error();
  EXPECT_NE(error.message.find("web page"), std::string::npos);
}

TEST(Sampler, DrawsInProportion) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F),
                                     -INFINITY};
  const std::pair<Sampling, std::vector<double>> cases[] = {
      {{1, 0, 1, 7}, {0.1, 0.4, 0.2, 0.3, 0}},
      {{0.5, 0, 1, 7}, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0, 0}},
      {{1, 2, 1, 7}, {0, 4 / 7.0, 0, 3 / 7.0, 0}},
      {{1, 0, 0.75, 7}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0, 0}},
      {{1, 2, 0.5, 7}, {0, 1, 0, 0, 0}},
      {{0, 0, 1, 7}, {0, 1, 0, 0, 0}}};
  for (const auto& [options, expected] : cases) {
    Sampler sampler(options);
    std::vector<double> shares(logits.size());
    for (int draw = 0; draw < 20000; ++draw) shares[sampler.choose(logits)] += 1 / 20000.0;
    for (size_t i = 0; i < shares.size(); ++i)
      EXPECT_NEAR(shares[i], expected[i], expected[i] == 0 ? 0 : 0.015);
  }
  EXPECT_THROW(Sampler({}).choose(std::vector<float>{1, NAN}), Failure);
}

// The expected text is that of Python's bytes.decode(errors="replace").
TEST(Utf8Stream, HoldsBackPartsOfCharactersAndReplacesBrokenOnes) {
  Utf8Stream stream;
  std::string text;
  stream.add("a\xf0\x9f", text);
  EXPECT_EQ(text, "a");
  stream.add("\x98\x80\xe2\x82-\x80\xed\xa0\xc3", text);
  stream.finish(text);
  EXPECT_EQ(text, "a\U0001F600\uFFFD-\uFFFD\uFFFD\uFFFD\uFFFD");
}

}  // namespace
}  // namespace sprat::text

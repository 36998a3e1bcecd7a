#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/failure.h"
#include "ops/layout.h"
#include "runtime/allocations.h"
#include "sprat/text.h"
#include "text/convention.h"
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

// The prompts go on from the last text, part from it in the middle, and repeat it.
TEST(Generator, ReadsOnlyWhatItsCacheLacksAndGivesWhatANewOneWould) {
  const Tokenizer tokenizer = unwrap(Tokenizer::load(data("smol.json")));
  const GenerateOptions options = {.max_tokens = 6, .sampling = {.temperature = 0}, .ignore_end = true};
  for (const char* name : {"custom_8da4w.pte", "plain_cache.pte", "optimum.pte", "one_by_one_int8.pte",
                           "decoders/optimum_merged_gpt2/model.onnx", "decoders/builder_llama/model.onnx",
                           "decoders/builder_lfm2/model.onnx"}) {
    const Model model = unwrap(Model::load(data(name)));
    const bool rewinds = std::string_view(name).find("lfm2") == std::string_view::npos;
    Generator kept = unwrap(Generator::create(model, tokenizer, {.threads = 1}));
    std::vector<Token> text = {70, 80, 90, 100, 110};
    const auto go_on = [&](size_t cached) {
      const Generation made = unwrap(kept.generate(text, options));
      Generator fresh = unwrap(Generator::create(model, tokenizer, {.threads = 1}));
      EXPECT_EQ(made.tokens, unwrap(fresh.generate(text, options)).tokens) << name;
      EXPECT_EQ(made.cached_tokens, cached) << name;
      return made.tokens;
    };
    std::ranges::copy(go_on(0), std::back_inserter(text));
    text.insert(text.end(), {71, 72, 73});
    go_on(10);
    text[3] = 101;
    go_on(rewinds ? 3 : 0);
    go_on(rewinds ? text.size() - 1 : 0);
    kept.clear_cache();
    go_on(0);
  }
}

TEST(Generator, NoStepCopiesTheCacheOfAnOnnxDecoder) {
  for (const char* name : {"optimum_llama", "optimum_merged_gpt2", "builder_llama", "builder_llama_fp16"}) {
    const Model model = unwrap(Model::load(data("decoders/") + name + "/model.onnx"));
    const Convention convention = convention_of(model, {}, {});
    constexpr int64_t past = 150;
    std::vector<Tensor> inputs;
    for (const TensorInfo& input : unwrap(convention.model.method())->inputs) {
      const Shape shape = input.name == "past"             ? Shape{past, 0}
                          : input.name == "attention_mask" ? Shape{1, past + 1}
                                                           : filled_shape(input.shape.rank(), 1);
      inputs.push_back(unwrap(Tensor::zeros(input.dtype, shape)));
      std::ranges::fill(inputs.back().values<int64_t>(), 1);
      std::ranges::fill(inputs.back().values<bool>(), true);
    }
    const PlanInfo plan = unwrap(unwrap(Session::create(convention.model, {.threads = 1})).describe(inputs));
    // Keys or values of one layer have 16 numbers for each position.
    for (const ArenaBlock& block : plan.arena) EXPECT_LT(block.bytes, size_t{past} * 16 * 2) << name;
    EXPECT_EQ(std::ranges::count(plan.steps, "write_slices", &StepInfo::kernel), 4) << name;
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
      {{1, 0, 1, 7, 0.45}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0, 0}},
      {{0.5, 0, 1, 7, 0.45}, {0, 16 / 25.0, 0, 9 / 25.0, 0}},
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

// No few tokens make up the share, so it has to look among the unlikely ones.
TEST(Sampler, ReachesIntoALongTail) {
  std::vector<float> logits(2001, std::log(1e-3F));
  logits[77] = 0;
  for (const auto& [options, expected] : {std::pair<Sampling, double>{{1, 0, 1, 7}, 1 / 3.0},
                                          {{1, 0, 0.5, 7}, 1 / 1.5},
                                          {{1, 1001, 1, 7}, 1 / 2.0}}) {
    Sampler sampler(options);
    double share = 0;
    for (int draw = 0; draw < 1000; ++draw) share += sampler.choose(logits) == 77 ? 1e-3 : 0;
    EXPECT_NEAR(share, expected, 0.05);
  }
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

// The public API, on the example models.
#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "runtime/allocations.h"
#include "sprat/sprat.h"

namespace sprat {
namespace {

class SessionTest : public testing::Test {
 protected:
  SessionTest() {
    uint32_t state = 1;
    for (float& value : input.values<float>())
      value = static_cast<float>((state = state * 1664525 + 1013904223) >> 8) * 0x1p-23F - 1;
  }

  std::string output_of(Session& session) const {
    const Tensor& output = (*session.run(input))[0];
    return {static_cast<const char*>(output.data()), output.bytes()};
  }

  const Model model = *Model::load(SPRAT_SOURCE_DIR "/examples/mobilenet_v2_int8.pte");
  const Tensor input = *Tensor::zeros(DType::float32, (*model.method())->inputs[0].shape);
};

TEST_F(SessionTest, OnlyTheFirstRunAllocates) {
  for (const int threads : {1, 2}) {
    Session session = *Session::create(model, {.threads = threads});
    ASSERT_TRUE(session.run(input).ok());
    const long before = test::allocations;
    bool ok = true;
    for (int i = 0; i < 3; ++i) ok = session.run(input).ok() && ok;
    EXPECT_EQ(test::allocations, before);
    EXPECT_TRUE(ok);
  }
}

TEST_F(SessionTest, ACopyOfAnOutputOutlivesLaterCalls) {
  Session session = *Session::create(model);
  const std::string wanted = output_of(session);
  const Tensor first = (*session.run(input))[0];
  const Tensor second = (*session.run(input))[0];
  std::ranges::fill(input.values<float>(), 1.0F);
  EXPECT_NE(output_of(session), wanted);
  for (const Tensor& kept : {first, second})
    EXPECT_EQ(std::string(static_cast<const char*>(kept.data()), kept.bytes()), wanted);
}

TEST(Session, ACallThatNeedsMorePlansThanTheLimitIsNotPlannedAgain) {
  const Model model =
      *Model::load(SPRAT_SOURCE_DIR "/tests/onnx/data/control.onnx", {.limits = {.max_cached_plans = 1}});
  Session session = *Session::create(model, {.threads = 1});
  float x[] = {3, -1};
  int64_t turns = 2;
  const Tensor inputs[] = {Tensor::borrow({2}, x), Tensor::borrow({}, &turns)};
  ASSERT_TRUE(session.run(inputs).ok());
  const long before = test::allocations;
  ASSERT_TRUE(session.run(inputs).ok());
  EXPECT_EQ(test::allocations, before);
}

TEST_F(SessionTest, SessionsOnManyThreadsShareAModelAndGiveTheReferencesBits) {
  Session reference = *Session::create(model, {.isa = Isa::reference});
  const std::string expected = output_of(reference);
  std::vector<std::thread> callers;
  for (const Isa isa : this_cpu().isas) {
    for (int threads = 1; threads <= 3 && isa != Isa::reference; ++threads) {
      callers.emplace_back([&, isa, threads] {
        Session session = *Session::create(model, {.threads = threads, .isa = isa});
        EXPECT_EQ(output_of(session), expected) << name_of(isa) << " on " << threads;
      });
    }
  }
  for (std::thread& caller : callers) caller.join();
}

TEST_F(SessionTest, WrongInputsAreNamedAndTheNextCallWorks) {
  Session session = *Session::create(model);
  const std::string expected = output_of(session);
  const Shape& shape = input.shape();
  const std::pair<Tensor, const char*> cases[] = {
      {*Tensor::zeros(DType::float32, {shape[0], shape[2], shape[3], shape[1]}), "NHWC"},
      {*Tensor::zeros(DType::float32, {shape[1], shape[2], shape[3]}), "batch dimension"},
      {*Tensor::zeros(DType::int64, shape), "must be float32, but is int64"},
      {Tensor::borrow(DType::float32, shape, nullptr), "has no data"},
  };
  for (const auto& [tensor, words] : cases) {
    const auto result = session.run(tensor);
    ASSERT_FALSE(result.ok());
    EXPECT_EQ(result.error().code, Code::invalid_input);
    EXPECT_NE(result.error().message.find(words), std::string::npos) << result.error().message;
  }
  EXPECT_EQ(session.run({}, "encode").error().code, Code::not_found);
  EXPECT_EQ(output_of(session), expected);
}

TEST_F(SessionTest, LimitsAreEnforced) {
  for (const Limits& limits : {Limits{.max_nodes = 20}, Limits{.max_bytes = 10'000}}) {
    const Result<Model> limited = Model::load(model.info().source, {.limits = limits});
    const Error error = limited ? Session::create(*limited)->run(input).error() : limited.error();
    EXPECT_EQ(error.code, Code::limit_exceeded) << error.message;
  }
}

TEST_F(SessionTest, TraceHooksBracketEveryStep) {
  std::string events;
  const TraceHooks hooks = {[](void* log, const char* /*name*/) { *static_cast<std::string*>(log) += '('; },
                            [](void* log) { *static_cast<std::string*>(log) += ')'; }, &events};
  Session session = *Session::create(model, {.threads = 2, .trace = hooks});
  ASSERT_TRUE(session.run(input).ok());
  std::string expected;
  for (size_t steps = session.describe({&input, 1})->steps.size(); steps > 0; --steps) expected += "()";
  EXPECT_EQ(events, expected);
}

}  // namespace
}  // namespace sprat

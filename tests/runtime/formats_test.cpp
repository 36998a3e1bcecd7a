// What must hold for a model of any format: threads may share it, and memory may run out.
#include <gtest/gtest.h>

#include <thread>

#include "runtime/allocations.h"
#include "sprat/sprat.h"

namespace sprat {
namespace {

struct ModelFile {
  const char* name;
  const char* path;
  Shape shape;
};

class AnyFormat : public testing::TestWithParam<ModelFile> {
 protected:
  AnyFormat() {
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i * 37 % 23) / 8 - 1;
  }

  static std::string bytes_of(const Result<std::span<const Tensor>>& outputs) {
    if (!outputs) return outputs.error().message;
    return {static_cast<const char*>((*outputs)[0].data()), (*outputs)[0].bytes()};
  }

  std::string result_alone() const {
    Session session = *Session::create(*Model::load(path), {.threads = 1});
    const auto outputs = session.run(input);
    EXPECT_TRUE(outputs.ok()) << bytes_of(outputs);
    return bytes_of(outputs);
  }

  const std::filesystem::path path = std::filesystem::path(SPRAT_SOURCE_DIR) / "tests" / GetParam().path;
  std::vector<float> numbers = std::vector<float>(GetParam().shape.elements());
  const Tensor input = Tensor::borrow(GetParam().shape, numbers.data());
};

TEST_P(AnyFormat, ThreadsThatTraceAndPackItAtOnceGetOneResult) {
  const Model model = *Model::load(path);
  std::vector<std::string> results(4);
  std::vector<std::thread> callers;
  for (std::string& result : results) {
    callers.emplace_back([&] {
      Session session = *Session::create(model, {.threads = 2});
      for (int run = 0; run < 3; ++run) result = bytes_of(session.run(input));
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(results, std::vector(4, result_alone()));
}

// The next allocation to fail: every early one, and then a sample.
long after(long position) { return position + 1 + position / 16; }

// Whether the call ended before the allocation that was to fail.
template <class T>
bool got_through(const Result<T>& result) {
  const bool refused = test::failing_allocation.exchange(-1) <= test::allocations;
  if (!result) {
    EXPECT_EQ(result.error().code, Code::out_of_memory) << result.error().message;
  }
  return !refused;
}

TEST_P(AnyFormat, AFailedAllocationIsAnErrorAndTheNextCallWorks) {
  const std::string expected = result_alone();
  for (long position = 1;; position = after(position)) {
    test::failing_allocation = test::allocations + position;
    if (got_through(Model::load(path))) break;
  }
  for (long position = 1;; position = after(position)) {
    Session session = *Session::create(*Model::load(path), {.threads = 1});
    test::failing_allocation = test::allocations + position;
    if (got_through(session.run(input))) break;
    ASSERT_EQ(bytes_of(session.run(input)), expected) << "after allocation " << position;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Files, AnyFormat,
    testing::Values(ModelFile{"pte", "cli/data/small_int8.pte", {1, 3, 16, 16}},
                    ModelFile{"onnx", "onnx/data/network_qdq_u8s8.onnx", {1, 3, 8, 8}},
                    ModelFile{"torchscript", "torchscript/data/caffe2/conv.pt", {1, 3, 10, 10}}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace sprat

// How methods behave from call to call: bounds, fixed numbers, state, and faults that depend on data.

#include "import/support.h"

namespace sprat::test {
namespace {

Session session_of(const char* file) { return unwrap(Session::create(unwrap(Model::load(fixture(file))))); }

testing::AssertionResult gives(Session& session, const MethodInfo& method, size_t call) {
  const TestCase& test = method.test_cases.at(call);
  const auto outputs = session.run(test.inputs, method.name);
  if (!outputs) return testing::AssertionFailure() << outputs.error().message;
  return matches((*outputs)[0], test.expected_outputs[0]);
}

// 1.0 and 1.0 are stored as 3 and 0, and ExecuTorch gives -5.
TEST(Methods, OnePlusOneInInt8IsNearlyTwo) {
  for (const char* file : {"add_int8_io_xnnpack.pte", "add_int8_io_portable.pte"}) {
    const Model model = unwrap(Model::load(fixture(file)));
    const MethodInfo& method = *unwrap(model.method());
    std::vector<Tensor> inputs;
    for (const TensorInfo& input : method.inputs) {
      inputs.push_back(
          unwrap(quantize(make_tensor<float>(input.shape, {1}), input.dtype, input.quantization.value())));
    }
    Session session = unwrap(Session::create(model));
    const Tensor sum = unwrap(session.run(inputs))[0];
    EXPECT_EQ(numbers_in(sum), std::vector<double>{-5});
    EXPECT_NEAR(numbers_in(unwrap(dequantize(sum, method.outputs[0].quantization.value())))[0], 1.9937, 1e-4);
  }
}

TEST(Methods, AnInputBeyondItsBoundNamesBothShapesAndTheNextCallWorks) {
  const Model model = load_bundle("dynamic_shapes");
  Session session = unwrap(Session::create(model));
  EXPECT_TRUE(
      fails(session.run(unwrap(Tensor::zeros(DType::float32, {9, 3}))), Code::invalid_input, {"9x3", "8x3"}));
  EXPECT_TRUE(gives(session, *unwrap(model.method()), 0));
}

// The file bounds every dimension of a dynamic input, and does not say which of them are fixed or tied.
TEST(Methods, ShapesThatContradictTheProgramAreRefused) {
  const Tensor inputs[] = {unwrap(Tensor::zeros(DType::int64, {1, 5})),
                           unwrap(Tensor::zeros(DType::int64, {1, 4}))};
  for (const char* file : {"encoder.bpte", "encoder_portable.bpte"}) {
    EXPECT_TRUE(fails(session_of(file).run(inputs), Code::invalid_input, {"1x5", "1x4"})) << file;
  }
}

TEST(Methods, ANumberOtherThanTheExportedOneIsRefused) {
  const Model model = load_bundle("methods");
  const MethodInfo& method = *unwrap(model.method("scalars"));
  Session session = unwrap(Session::create(model));
  std::vector<Tensor> inputs = method.test_cases[0].inputs;
  inputs[1] = make_tensor<int64_t>({}, {5});
  EXPECT_TRUE(fails(session.run(inputs, method.name), Code::invalid_input, {"is 5", "exported for 4"}));
  EXPECT_TRUE(gives(session, method, 0));
}

TEST(State, BelongsToTheSessionAndCanBeReset) {
  const Model model = load_bundle("state_initialized");
  const MethodInfo& method = *unwrap(model.method());
  Session first = unwrap(Session::create(model));
  Session second = unwrap(Session::create(model));
  EXPECT_TRUE(gives(first, method, 0));
  EXPECT_TRUE(gives(second, method, 0));
  EXPECT_TRUE(gives(first, method, 1));
  first.reset_state();
  EXPECT_TRUE(gives(first, method, 0));
  EXPECT_TRUE(gives(second, method, 1));
}

// Row 0, column 4 would be a valid position in the flattened tensor.
TEST(Indices, AreCheckedAlongEachAxis) {
  Session session = session_of("run_time.pte");
  const auto at = [&](int64_t row, int64_t column) {
    const Tensor inputs[] = {make_tensor<float>({2, 3}, {0, 1, 2, 3, 4, 5}), make_tensor<int64_t>({1}, {row}),
                             make_tensor<int64_t>({1}, {column})};
    return session.run(inputs, "index");
  };
  EXPECT_TRUE(fails(at(0, 4), Code::invalid_input, {"out of range"}));
  EXPECT_EQ(numbers_in(unwrap(at(-1, 1))[0]), std::vector<double>{4});
}

double mean_power(const Tensor& tensor, int power) {
  const std::vector<double> numbers = numbers_in(tensor);
  double sum = 0;
  for (const double x : numbers) sum += power == 1 ? x : x * x;
  return sum / static_cast<double>(numbers.size());
}

TEST(RandomNumbers, HaveTheirDistributionAndDifferByNodeAndCall) {
  Session session = session_of("run_time.pte");
  const auto outputs = unwrap(session.run({}, "random"));
  EXPECT_NEAR(mean_power(outputs[0], 1), 0.5, 0.02);
  EXPECT_NEAR(mean_power(outputs[0], 2), 1.0 / 3, 0.02);
  EXPECT_NEAR(mean_power(outputs[2], 1), 0, 0.06);
  EXPECT_NEAR(mean_power(outputs[2], 2), 1, 0.1);
  const std::vector<double> first = numbers_in(outputs[0]);
  EXPECT_NE(first, numbers_in(outputs[1]));
  EXPECT_NE(first, numbers_in(unwrap(session.run({}, "random"))[0]));
}

TEST(RandomNumbers, DropAQuarterAndScaleTheRest) {
  Session session = session_of("run_time.pte");
  const Tensor threes[] = {make_tensor({4000}, std::vector<float>(4000, 3))};
  const auto outputs = unwrap(session.run(threes, "dropout"));
  std::vector<double> expected = numbers_in(outputs[1]);
  for (double& kept : expected) kept *= 4;
  EXPECT_EQ(numbers_in(outputs[0]), expected);
  EXPECT_NEAR(mean_power(outputs[1], 1), 0.75, 0.03);
}

}  // namespace
}  // namespace sprat::test

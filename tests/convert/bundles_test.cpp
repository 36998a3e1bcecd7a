// Converts every method of the .pte importer's fixtures, and reads it back. With $SPRAT_CONVERTED, the files
// and their tensors are also left in that folder, for tests/oracles to give to other runtimes.
#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "import/support.h"
#include "sprat/convert.h"

namespace sprat::test {
namespace {

bool is_documented(const Error& refusal) {
  constexpr std::string_view reasons[] = {"keeps state",     "depends on the values",
                                          "lost the scales", "ONNX cannot",
                                          "ONNX has no",     "attention cannot be written"};
  return refusal.code == Code::unsupported && std::ranges::any_of(reasons, [&](std::string_view reason) {
           return refusal.message.find(reason) != std::string::npos;
         });
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

void leave(const std::string& stem, const OnnxFile& file, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) {
  const char* folder = std::getenv("SPRAT_CONVERTED");
  if (folder == nullptr) return;
  const auto write = [&](const std::string& ending, std::string_view bytes) {
    std::ofstream(std::filesystem::path(folder) / (stem + ending), std::ios::binary) << bytes;
  };
  write(".onnx", file.bytes);
  for (size_t i = 0; i < inputs.size(); ++i) write(fmt::format(".input{}", i), bytes_of(inputs[i]));
  for (size_t i = 0; i < outputs.size(); ++i) write(fmt::format(".output{}", i), bytes_of(outputs[i]));
}

void check(const Model& model, const MethodInfo& method, const std::vector<Tensor>& inputs, bool fixed,
           const std::string& stem) {
  ConvertOptions options = {.method = method.name};
  for (size_t i = 0; fixed && i < inputs.size(); ++i) options.input_shapes.push_back(inputs[i].shape());
  const Result<OnnxFile> file = convert_to_onnx(model, options);
  if (!file) {
    EXPECT_TRUE(is_documented(file.error())) << file.error().message;
    return;
  }
  Session original = unwrap(Session::create(model, {.threads = 1}));
  const PlanInfo plan = unwrap(original.describe(inputs, method.name));
  const std::span<const Tensor> expected = unwrap(original.run(inputs, method.name));
  const Result<Model> read = load_bytes(file->bytes);
  ASSERT_TRUE(read) << read.error().message;
  Session converted = unwrap(Session::create(*read, {.threads = 1}));
  const auto outputs = converted.run(inputs);
  if (!fixed && !file->warnings.empty() && !outputs &&
      (outputs.error().code == Code::invalid_input ||
       outputs.error().message.find("not written for these sizes") != std::string::npos))
    return;
  ASSERT_TRUE(outputs) << outputs.error().message;
  const bool rounds_otherwise = std::ranges::any_of(
      file->warnings, [](const std::string& text) { return text.find("one range") != text.npos; });
  if (fixed && !rounds_otherwise) leave(stem, *file, inputs, expected);
  for (size_t i = 0; i < expected.size(); ++i) {
    double largest = 0;
    for (const double each : numbers_in(expected[i])) largest = std::max(largest, std::abs(each));
    EXPECT_TRUE(matches((*outputs)[i], expected[i], rounds_otherwise ? largest / 10 : 0)) << "output " << i;
    EXPECT_TRUE(!plan.bit_exact || bytes_of((*outputs)[i]) == bytes_of(expected[i])) << "output " << i;
  }
}

class Converted : public testing::TestWithParam<std::string> {};

TEST_P(Converted, GivesTheSameOutputsAndCodes) {
  const Model model = load_bundle(GetParam());
  int count = 0;
  for (const MethodInfo& method : model.info().methods) {
    for (const TestCase& test : method.test_cases) {
      SCOPED_TRACE(method.name);
      const std::string stem = fmt::format("{}-{}", GetParam(), count++);
      check(model, method, test.inputs, true, stem);
      if (std::ranges::any_of(method.inputs, &TensorInfo::dynamic))
        check(model, method, test.inputs, false, stem);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Converted, testing::ValuesIn(bundle_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace sprat::test

// Converts every method of the .pte importer's fixtures to each format, and reads it back. With
// $SPRAT_CONVERTED, the files and their tensors are also left in that folder, for tests/oracles to give to
// other runtimes.
#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "emit/formats.h"
#include "import/support.h"
#include "sprat/convert.h"

namespace sprat::test {
namespace {

bool is_documented(const Error& refusal) {
  constexpr std::string_view reasons[] = {
      "keeps state", "depends on the values",       "lost the scales",          "ONNX cannot",
      "ONNX has no", "attention cannot be written", "has no operator for this", "sprat writes no"};
  return refusal.code == Code::unsupported && std::ranges::any_of(reasons, [&](std::string_view reason) {
           return refusal.message.find(reason) != std::string::npos;
         });
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

void leave(const std::string& stem, const ModelFile& file, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) {
  const char* folder = std::getenv("SPRAT_CONVERTED");
  if (folder == nullptr) return;
  const auto write = [&](const std::string& ending, std::string_view bytes) {
    std::ofstream(std::filesystem::path(folder) / (stem + ending), std::ios::binary) << bytes;
  };
  write(file.format == Format::onnx ? ".onnx" : file.format == Format::pte ? ".pte" : ".tflite", file.bytes);
  std::string types;
  for (const auto& [side, tensors] : {std::pair("input", inputs), std::pair("output", outputs)}) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      write(fmt::format(".{}{}", side, i), bytes_of(tensors[i]));
      types += fmt::format("{}{} {} {}\n", side, i, tensors[i].dtype(), tensors[i].shape());
    }
  }
  write(".types", types);
}

std::vector<Tensor> in_file_order(std::span<const Tensor> tensors, const std::vector<Shape>& orders) {
  std::vector<Tensor> turned(tensors.begin(), tensors.end());
  for (size_t i = 0; i < orders.size(); ++i) turned[i] = emit::in_file_order(turned[i], orders[i]);
  return turned;
}

void check(const Model& model, const MethodInfo& method, const std::vector<Tensor>& given, Format format,
           bool fixed, const std::string& stem) {
  ConvertOptions options = {.method = method.name, .format = format};
  for (size_t i = 0; fixed && i < given.size(); ++i) options.input_shapes.push_back(given[i].shape());
  const Result<ModelFile> file = convert(model, options);
  if (!file) {
    EXPECT_TRUE(is_documented(file.error())) << file.error().message;
    return;
  }
  // LiteRT does not say where NaN sorts.
  const auto has_nan = [](const Tensor& tensor) {
    return std::ranges::any_of(numbers_in(tensor), [](double x) { return std::isnan(x); });
  };
  if (format == Format::tflite && method.name == "aten::topk" && std::ranges::any_of(given, has_nan)) return;
  Session original = unwrap(Session::create(model, {.threads = 1}));
  const PlanInfo plan = unwrap(original.describe(given, method.name));
  const std::vector<Tensor> expected =
      in_file_order(unwrap(original.run(given, method.name)), file->output_orders);
  const std::vector<Tensor> inputs = in_file_order(given, file->input_orders);
  const Result<Model> read = load_bytes(file->bytes);
  ASSERT_TRUE(read) << read.error().message;
  Session converted = unwrap(Session::create(*read, {.threads = 1}));
  const auto outputs = converted.run(inputs);
  if (!fixed && !file->warnings.empty() && !outputs &&
      (outputs.error().code == Code::invalid_input || format == Format::tflite ||
       outputs.error().message.find("not written for these sizes") != std::string::npos))
    return;
  ASSERT_TRUE(outputs) << outputs.error().message;
  const bool rounds_otherwise = std::ranges::any_of(file->warnings, [](const std::string& text) {
    return text.find("one range") != text.npos || text.find("any layer like it") != text.npos;
  });
  const bool has_codes = plan.precision != "fp32";
  if (fixed && !rounds_otherwise) leave(stem, *file, inputs, expected);
  for (size_t i = 0; i < expected.size(); ++i) {
    double largest = 0;
    for (const double each : numbers_in(expected[i])) largest = std::max(largest, std::abs(each));
    // Only ONNX has every integer form that sprat has. The others spell some with a rounding more.
    const bool is_exact = format == Format::onnx;
    const double step = is_float(expected[i].dtype()) ? largest / 50 : 1;
    const double tolerance = rounds_otherwise ? largest / 10 : !is_exact && has_codes ? step : 0;
    EXPECT_TRUE(matches((*outputs)[i], expected[i], tolerance)) << "output " << i;
    EXPECT_TRUE(!is_exact || !plan.bit_exact || bytes_of((*outputs)[i]) == bytes_of(expected[i]))
        << "output " << i;
  }
}

class Converted : public testing::TestWithParam<std::string> {};

TEST_P(Converted, GivesTheSameOutputsAndCodes) {
  const Model model = load_bundle(GetParam());
  int count = 0;
  for (const MethodInfo& method : model.info().methods) {
    for (const TestCase& test : method.test_cases) {
      SCOPED_TRACE(method.name);
      for (const Format format : {Format::onnx, Format::pte, Format::tflite}) {
        SCOPED_TRACE(emit::name_of(format));
        const std::string stem = fmt::format("{}-{}-{}", GetParam(), method.name, count++);
        check(model, method, test.inputs, format, true, stem);
        if (std::ranges::any_of(method.inputs, &TensorInfo::dynamic))
          check(model, method, test.inputs, format, false, stem);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Converted, testing::ValuesIn(bundle_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace sprat::test

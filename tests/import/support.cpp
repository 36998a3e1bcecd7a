#include "import/support.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>

namespace sprat::test {
namespace {

double relative_tolerance(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return 2e-3;
    case DType::bfloat16:
      return 1.6e-2;
    case DType::float64:
      return 1e-9;
    default:
      return 2e-5;
  }
}

// The median magnitude: the scale of the terms that may have cancelled in a small result.
double typical_size(std::vector<double> numbers) {
  std::erase_if(numbers, [](double x) { return !std::isfinite(x) || x == 0; });
  for (double& x : numbers) x = std::abs(x);
  std::ranges::sort(numbers);
  return numbers.empty() ? 0.1 : numbers[numbers.size() / 2];
}

}  // namespace

std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(SPRAT_SOURCE_DIR) / "tests/import/data" / name;
}

std::vector<std::string> bundle_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(fixture(""))) {
    if (entry.path().extension() == ".bpte") names.push_back(entry.path().stem().string());
  }
  std::ranges::sort(names);
  return names;
}

Model load_bundle(const std::string& name) {
  LoadOptions options;
  if (exists(fixture(name + ".ptd"))) options.data_files = {fixture(name + ".ptd")};
  return unwrap(Model::load(fixture(name + ".bpte"), options));
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Result<Model> load_bytes(std::string_view bytes, const LoadOptions& options) {
  return Model::load_from_memory(std::as_bytes(std::span(bytes)), options);
}

std::vector<double> numbers_in(const Tensor& tensor) {
  const Tensor reals = unwrap(tensor.to(DType::float64));
  return {reals.values<double>().begin(), reals.values<double>().end()};
}

testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::string type = fmt::format("{} {}", expected.dtype(), expected.shape());
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << fmt::format("it is {} {}, not {}", actual.dtype(), actual.shape(), type);
  }
  const std::vector<double> got = numbers_in(actual);
  const std::vector<double> wanted = numbers_in(expected);
  const double relative = is_float(expected.dtype()) ? relative_tolerance(expected.dtype()) : 0;
  const double typical = typical_size(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double allowed = tolerance != 0 ? tolerance : relative * (std::abs(wanted[i]) + typical);
    if (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed) continue;
    return testing::AssertionFailure()
           << fmt::format("element {} of {} is {}, not {}", i, type, got[i], wanted[i]);
  }
  if (tolerance == 0 && !std::ranges::equal(actual.values<int64_t>(), expected.values<int64_t>())) {
    return testing::AssertionFailure() << "the lowest bits of " << type << " differ";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult says(const Error& error, Code code, std::initializer_list<std::string_view> words) {
  const auto is_said = [&](std::string_view word) { return error.message.find(word) != std::string::npos; };
  if (error.code == code && std::ranges::all_of(words, is_said)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error is " << name_of(error.code) << ": " << error.message;
}

}  // namespace sprat::test

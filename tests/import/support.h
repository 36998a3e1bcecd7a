// What the importer's tests share.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/failure.h"
#include "sprat/sprat.h"

namespace sprat::test {

// A file of tests/import/data.
std::filesystem::path fixture(std::string_view name);
// The .bpte files there, without their extension.
std::vector<std::string> bundle_names();
// With the .ptd of the same name, if there is one.
Model load_bundle(const std::string& name);

std::string read_file(const std::filesystem::path& path);
Result<Model> load_bytes(std::string_view bytes, const LoadOptions& options = {});

template <class T>
Tensor make_tensor(const Shape& shape, const std::vector<T>& values) {
  const Tensor tensor = unwrap(Tensor::zeros(dtype_of<T>(), shape));
  std::copy(values.begin(), values.end(), tensor.values<T>().begin());
  return tensor;
}

std::vector<double> numbers_in(const Tensor& tensor);

// Equal dtypes and shapes, equal integers, and floats within rounding of their dtype. NaN equals NaN. A
// tolerance other than 0 is absolute, and replaces both rules.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance = 0);

// Whether the error has this code, and each of these words in its message.
testing::AssertionResult says(const Error& error, Code code, std::initializer_list<std::string_view> words);

template <class T>
testing::AssertionResult fails(const Result<T>& result, Code code,
                               std::initializer_list<std::string_view> words) {
  return result ? testing::AssertionFailure() << "it succeeded" : says(result.error(), code, words);
}

}  // namespace sprat::test

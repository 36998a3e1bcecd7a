// What a model file says about itself, known as soon as it is loaded.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sprat/result.h"
#include "sprat/tensor.h"

namespace sprat {

// An image input takes (pixel - mean) / deviation, for pixels from 0 to 255. Each has one number, or one for
// each channel.
struct PixelNormalization {
  std::vector<float> mean;
  std::vector<float> deviation;
};

// One input or output. Tensors always cross the API in row-major order of this logical shape.
struct TensorInfo {
  std::string name;  // The file's, or `input0`, `output0` and so on.
  DType dtype = DType::float32;
  // If `dynamic`, each dimension is an upper bound, or -1 where the file gives none.
  Shape shape;
  bool dynamic = false;
  std::optional<Quantization> quantization;
  // Where `quantization` was found; or, for codes that lack it, why, and how to export the model again.
  std::string quantization_note;
  // One for each axis, or none. Open dimensions of one name have one size; an empty name ties nothing.
  std::vector<std::string> dimension_names;
  // These two come from the file's metadata, if it has any. Labels name the positions of the last axis.
  std::optional<PixelNormalization> normalization;
  std::vector<std::string> labels;

  // Whether the file gives neither a rank nor a dtype, as TorchScript's code does not. Such an input takes
  // any tensor that the model can compute with, and its `dtype` is only the likeliest.
  bool undeclared() const { return dynamic && shape.rank() == 0; }
};

// Real values from `min` to `max`.
struct RealRange {
  double min = 0;
  double max = 0;
};

// A part of a method that was compiled for a backend.
struct DelegateInfo {
  std::string backend;
  size_t bytes = 0;
  // Label and text: target, memory, operation counts.
  std::vector<std::pair<std::string, std::string>> details;
};

// Inputs and expected outputs that a bundled file carries.
struct TestCase {
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected_outputs;
};

struct MethodInfo {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::pair<std::string, int>> operators;  // As the file spells them, with their counts.
  std::vector<DelegateInfo> delegates;
  std::vector<TestCase> test_cases;
  // Why it cannot run here: every unsupported operator, or the backend it needs.
  std::optional<Error> blocker;
  // For each input, the shape to use when none is asked for: that of the example which the model was traced
  // with, or else the file's, at its upper bounds. It may hold -1, and is just that for an undeclared input.
  std::vector<Shape> default_shapes;
};

struct ModelInfo {
  std::string source;  // The path, or the name given to a model in memory.
  std::string format;  // "pte", "bpte", ...
  size_t file_bytes = 0;
  std::vector<MethodInfo> methods;
  std::vector<std::string> warnings;
  std::string producer;  // The program that wrote the file, if the file says: "sprat", "pytorch", ...
};

// Whose bits the integer layers of a .tflite file give. Other formats have only one runtime to follow.
enum class TfliteRounding { litert, tflite_micro };

// "litert" or "tflite-micro".
std::optional<TfliteRounding> parse_rounding(std::string_view name);

// What a file may ask for. Each is checked before the memory or the time is spent.
struct Limits {
  size_t max_nodes = 500'000;
  // Of one tensor, of one plan's arena, and of its packed weights. A 32-bit program can allow 2 GiB at most.
  size_t max_bytes = size_t{sizeof(size_t) == 4 ? 1 : 8} << 30;
  // Multiply-adds and elements visited: by one run, and again by the constants that a plan computes.
  uint64_t max_operations = 100'000'000'000'000;
  // Of subgraphs, calls, blocks and expressions. A level may take 4 KB of the caller's stack.
  int max_nesting = 100;
  size_t max_cached_plans = 16;  // A session forgets the plan it used longest ago.
};

}  // namespace sprat

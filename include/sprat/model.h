#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "sprat/model_info.h"

namespace sprat {

struct LoadOptions {
  std::vector<std::filesystem::path> data_files;  // `.ptd` files that hold the model's weights.
  Limits limits;
  TfliteRounding rounding = TfliteRounding::litert;
  // The items of a TorchScript parameter that is a list, each of which is one input. 0 means the fewest that
  // the code takes.
  size_t list_length = 0;
};

// A loaded model. It never changes, copies share it, and any number of threads may use it at once. The format
// is told from the content.
class Model {
 public:
  static Result<Model> load(const std::filesystem::path& path, const LoadOptions& options = {});
  // Copies the bytes, so they may have any alignment and need not outlive the call.
  static Result<Model> load_from_memory(std::span<const std::byte> bytes, const LoadOptions& options = {});
  // A part of an open file, such as an asset inside an APK, at any offset. The descriptor stays the caller's,
  // who may close it afterwards.
  static Result<Model> load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                            const LoadOptions& options = {});

  const ModelInfo& info() const;
  // An empty name means `forward`, or else the first method.
  Result<const MethodInfo*> method(std::string_view name = {}) const;
  // For each input, the real values that get through unclipped, where the file states them: the input is
  // quantized, or is a float that is only moved, shifted or scaled on its way to being quantized. Takes one
  // shape for each input, with nothing left open, and does not plan.
  Result<std::vector<std::optional<RealRange>>> input_ranges(std::span<const Shape> shapes,
                                                             std::string_view method = {}) const;

  struct Impl;  // Not part of the API.

 private:
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace sprat

#include <algorithm>

#include "api/model_impl.h"
#include "base/failure.h"
#include "base/stand_in.h"
#include "base/system.h"

namespace sprat {
namespace {

Model open_model(Bytes file, const std::string& source, const std::filesystem::path& folder,
                 const LoadOptions& options) {
  ImportRequest request = {.file = std::move(file),
                           .folder = folder,
                           .limits = options.limits,
                           .rounding = options.rounding,
                           .list_length = options.list_length};
  // So that it refuses a size that has saturated.
  request.limits.max_bytes = std::min<size_t>(request.limits.max_bytes, PTRDIFF_MAX - 1);
  for (const std::filesystem::path& path : options.data_files) {
    request.data_files.push_back(at_place(utf8_text(path), [&] {
      Bytes data = Bytes::from_file(path);
      refuse_stand_in(data.text());
      return data;
    }));
  }
  return Model::Impl::open(std::move(request), source);
}

}  // namespace

std::optional<TfliteRounding> parse_rounding(std::string_view name) {
  if (name == "litert") return TfliteRounding::litert;
  if (name == "tflite-micro") return TfliteRounding::tflite_micro;
  return std::nullopt;
}

Model Model::Impl::open(ImportRequest request, const std::string& source) {
  auto impl = std::make_shared<Impl>();
  impl->request = std::move(request);
  impl->imported = import_model(impl->request);
  ModelInfo& info = impl->imported.info;
  info.source = source;
  info.file_bytes = impl->request.file.size();
  if (impl->request.rounding != TfliteRounding::litert && info.format != "tflite")
    info.warnings.emplace_back(
        "the choice of rounding is for .tflite files, and changes nothing in this one");
  for (MethodInfo& method : info.methods) {
    if (!method.default_shapes.empty()) continue;
    for (const TensorInfo& input : method.inputs)
      method.default_shapes.push_back(input.undeclared() ? Shape{-1} : input.shape);
  }
  return Model(std::move(impl));
}

Result<Model> Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  const Result<std::string> name = guarded({}, [&] { return utf8_text(path); });
  if (!name) return name.error();
  return guarded(*name, [&] {
    return open_model(Bytes::from_file(path), *name, path.has_parent_path() ? path.parent_path() : ".",
                      options);
  });
}

Result<Model> Model::load_from_memory(std::span<const std::byte> bytes, const LoadOptions& options) {
  constexpr const char* source = "model in memory";
  return guarded(source,
                 [&] { return open_model(Bytes::copy_of(bytes.data(), bytes.size()), source, {}, options); });
}

Result<Model> Model::load_from_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                          const LoadOptions& options) {
  constexpr const char* source = "model in an open file";
  return guarded(source, [&] {
    return open_model(Bytes::from_descriptor(descriptor, offset, length), source, {}, options);
  });
}

const ModelInfo& Model::info() const { return impl_->imported.info; }

Result<const MethodInfo*> Model::method(std::string_view name) const {
  return guarded(info().source, [&] { return &info().methods[impl_->method_index(name)]; });
}

size_t Model::Impl::method_index(std::string_view name) const {
  const std::vector<MethodInfo>& methods = imported.info.methods;
  const auto found = std::ranges::find(methods, name.empty() ? "forward" : name, &MethodInfo::name);
  if (found != methods.end()) return found - methods.begin();
  if (methods.empty()) fail(Code::not_found, "the model has no methods");
  if (name.empty()) return 0;
  std::string names;
  for (const MethodInfo& method : methods) names += (names.empty() ? "" : ", ") + printable(method.name);
  fail(Code::not_found, "there is no method '{}'. The model has: {}", printable(name), names);
}

}  // namespace sprat

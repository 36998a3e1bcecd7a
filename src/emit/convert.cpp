#include "sprat/convert.h"

#include <algorithm>
#include <cctype>

#include "api/model_impl.h"
#include "base/failure.h"
#include "emit/formats.h"

namespace sprat {
namespace {

// Whether the file is ONNX with only standard operators, and needs no file beside it.
bool is_standard_onnx(const Model& model, const MethodInfo& method) {
  const auto has_domain = [](const auto& used) {
    return used.first.find_first_of(".:") != std::string::npos;
  };
  if (model.info().format != "onnx" || std::ranges::any_of(method.operators, has_domain)) return false;
  const ImportRequest& request = Model::Impl::of(model).request;
  const Result<ImportedModel> alone =
      guarded({}, [&] { return import_model({.file = request.file, .limits = request.limits}); });
  return alone && !alone->info.methods[0].blocker;
}

ModelFile convert_method(const Model& model, const MethodInfo& method, const ConvertOptions& options) {
  if (method.blocker) throw Failure(*method.blocker);
  const bool given = !options.input_shapes.empty();
  if (options.format == Format::onnx && (!given || options.keep_open) && is_standard_onnx(model, method))
    return {std::string(Model::Impl::of(model).request.file.text()), method.inputs, method.outputs};

  const std::vector<Shape> example = emit::example_shapes(method, options.input_shapes);
  const bool guessed = !given && example != method.default_shapes;
  try {
    std::vector<TensorType> types;
    for (size_t i = 0; i < example.size(); ++i) types.push_back({method.inputs[i].dtype, example[i]});
    return emit::write_model(
        model, method, {types},
        {.format = options.format, .keep_open = !given || options.keep_open, .example_is_chosen = given});
  } catch (const Failure& failure) {
    if (!guessed || failure.error().code == Code::unsupported) throw;
    fail(Code::invalid_option,
         "the file leaves sizes open, and those tried do not fit. Give them with --shape. ({})",
         failure.what());
  }
}

}  // namespace

std::optional<Format> format_named_by(std::string_view path) {
  std::string ending(path.substr(std::min(path.rfind('.'), path.size())));
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (ending == ".onnx") return Format::onnx;
  if (ending == ".pte") return Format::pte;
  return ending == ".tflite" ? std::optional(Format::tflite) : std::nullopt;
}

Result<ModelFile> convert(const Model& model, const ConvertOptions& options) {
  const Result<const MethodInfo*> method = model.method(options.method);
  if (!method) return method.error();
  return guarded(model.info().source, [&] { return convert_method(model, **method, options); });
}

Result<ModelFile> convert_to_onnx(const Model& model, const ConvertOptions& options) {
  ConvertOptions as_onnx = options;
  as_onnx.format = Format::onnx;
  return convert(model, as_onnx);
}

}  // namespace sprat

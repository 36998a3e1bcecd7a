#include "sprat/convert.h"

#include <algorithm>

#include "api/model_impl.h"
#include "base/failure.h"
#include "emit/onnx/open_dimensions.h"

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

OnnxFile convert(const Model& model, const MethodInfo& method, const ConvertOptions& options) {
  if (method.blocker) throw Failure(*method.blocker);
  const bool given = !options.input_shapes.empty();
  if ((!given || options.keep_open) && is_standard_onnx(model, method))
    return {std::string(Model::Impl::of(model).request.file.text()), method.inputs, method.outputs};

  const std::vector<Shape> example = emit::example_shapes(method, options.input_shapes);
  const bool guessed = !given && example != method.default_shapes;
  try {
    std::vector<TensorType> types;
    for (size_t i = 0; i < example.size(); ++i) types.push_back({method.inputs[i].dtype, example[i]});
    return emit::write_onnx(model, method, {types}, !given || options.keep_open);
  } catch (const Failure& failure) {
    if (!guessed || failure.error().code == Code::unsupported) throw;
    fail(Code::invalid_option,
         "the file leaves sizes open, and those tried do not fit. Give them with --shape. ({})",
         failure.what());
  }
}

}  // namespace

Result<OnnxFile> convert_to_onnx(const Model& model, const ConvertOptions& options) {
  const Result<const MethodInfo*> method = model.method(options.method);
  if (!method) return method.error();
  return guarded(model.info().source, [&] { return convert(model, **method, options); });
}

}  // namespace sprat

// What `sprat.onnxruntime` and `sprat.litert` need of a file beyond its ModelInfo, in the format's own terms.
#include <protozero/pbf_reader.hpp>

#include "api/model_impl.h"
#include "core.h"
#include "import/onnx/schema.h"
#include "import/tflite/file.h"
#include "import/tflite/tflite.h"

namespace sprat::python {
namespace {

template <class Work>
auto reading(const Runner& runner, const Work& work) {
  return without_gil([&] {
    return guarded(runner.model().info().source,
                   [&] { return work(Model::Impl::of(runner.model()).request); });
  });
}

// ONNX

struct OnnxMetadata {
  std::string_view producer, domain, description, graph_name, graph_description;
  int64_t version = INT64_MAX;  // As ONNX Runtime reports a file that has none.
  std::vector<std::pair<std::string_view, std::string_view>> entries;
};

// The last of a message's texts with this field number.
std::string_view text_field(std::string_view message, uint32_t field) {
  protozero::data_view found;
  for (protozero::pbf_reader reader(message.data(), message.size());
       reader.next(field, protozero::pbf_wire_type::length_delimited);)
    found = reader.get_view();
  return {found.data(), found.size()};
}

OnnxMetadata read_onnx_metadata(const ImportRequest& request) {
  constexpr uint32_t domain = 4, model_version = 5, model_description = 6, graph_description = 10;
  const std::string_view model = request.file.text(), graph = text_field(model, onnx::model_field::graph);
  OnnxMetadata metadata = {text_field(model, onnx::model_field::producer_name), text_field(model, domain),
                           text_field(model, model_description), text_field(graph, onnx::graph_field::name),
                           text_field(graph, graph_description)};
  for (protozero::pbf_reader reader(model.data(), model.size()); reader.next();) {
    if (reader.tag() == model_version && reader.has_wire_type(protozero::pbf_wire_type::varint)) {
      metadata.version = reader.get_int64();
    } else if (reader.tag() == onnx::model_field::metadata &&
               reader.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
      const protozero::data_view view = reader.get_view();
      const std::string_view entry(view.data(), view.size());
      metadata.entries.emplace_back(text_field(entry, onnx::entry_field::key),
                                    text_field(entry, onnx::entry_field::value));
    } else {
      reader.skip();
    }
  }
  return metadata;
}

nb::object onnx_metadata(const Runner& runner) {
  const OnnxMetadata metadata = reading(runner, read_onnx_metadata);
  nb::dict entries;
  for (const auto& [key, value] : metadata.entries) entries[text(key)] = text(value);
  return nb::make_tuple(text(metadata.producer), text(metadata.graph_name), text(metadata.domain),
                        text(metadata.description), text(metadata.graph_description), metadata.version,
                        entries);
}

// LiteRT

nb::object describe_tensor(const tflite::TensorSpec& tensor) {
  return nb::make_tuple(text(tensor.name), tflite::name_of_element(tensor.element), sizes_of(tensor.shape),
                        sizes_of(tensor.signature), tensor.scales.copy(), tensor.zero_points.copy(),
                        tensor.axis, tensor.is_variable);
}

// The subgraphs, and for each of the model's methods, its signature.
nb::object tflite_layout(const Runner& runner) {
  const tflite::File file = reading(runner, tflite::read_file);
  nb::list subgraphs, signatures;
  for (const tflite::Subgraph& subgraph : file.subgraphs) {
    nb::list tensors;
    for (const tflite::TensorSpec& tensor : subgraph.tensors) tensors.append(describe_tensor(tensor));
    subgraphs.append(nb::make_tuple(tensors, subgraph.inputs, subgraph.outputs));
  }
  for (const tflite::Signature& signature : file.signatures) {
    nb::dict inputs, outputs;
    for (size_t i = 0; const auto& [tensor, name] : signature.tensor_names)
      (i++ < signature.inputs ? inputs : outputs)[text(name)] = tensor;
    signatures.append(nb::make_tuple(text(signature.name), signature.subgraph, inputs, outputs));
  }
  return nb::make_tuple(subgraphs, signatures);
}

// Empty unless the file holds the tensor's elements one after the other.
nb::bytes tflite_constant(const Runner& runner, size_t subgraph, size_t index) {
  const Bytes data = reading(runner, [&](const ImportRequest& request) {
    const tflite::TensorSpec tensor = tflite::read_file(request).subgraphs.at(subgraph).tensors.at(index);
    return tensor.positions || tensor.is_variable ? Bytes() : tensor.data;
  });
  return nb::bytes(data.data(), data.size());
}

// The same file with every size of some inputs open, as LiteRT lets any input be resized. Each of `inputs` is
// a subgraph, a tensor and a rank.
Runner tflite_resizable(const Runner& runner, const std::vector<std::vector<size_t>>& inputs) {
  const auto reopen = [&](const ImportRequest& request) {
    tflite::File file = tflite::read_file(request);
    for (const std::vector<size_t>& input : inputs) {
      tflite::TensorSpec& tensor = file.subgraphs.at(input.at(0)).tensors.at(input.at(1));
      tensor.shape = Shape(std::vector<int64_t>(input.at(2), 1));
      tensor.signature = Shape(std::vector<int64_t>(input.at(2), -1));
    }
    const auto impl = std::make_shared<Model::Impl>();
    impl->request = request;
    impl->imported = tflite::import_parsed(std::move(file), request.limits);
    impl->imported.info.source = runner.model().info().source;
    return Model::Impl::as_model(impl);
  };
  return {reading(runner, reopen), runner.options()};
}

}  // namespace

void bind_file_details(nb::module_& module) {
  module.def("onnx_metadata", onnx_metadata);
  module.def("tflite_layout", tflite_layout);
  module.def("tflite_constant", tflite_constant);
  module.def("tflite_resizable", tflite_resizable);
}

}  // namespace sprat::python

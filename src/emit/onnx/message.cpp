#include "emit/onnx/message.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "base/failure.h"
#include "import/onnx/schema.h"

namespace sprat::emit {
namespace {

using namespace onnx;
using Out = protozero::pbf_writer;

// The first with metadata on nodes.
constexpr int64_t ir_version = 10;
// The next has 16-bit codes and scales for blocks. It is used only for those, since with it ONNX Runtime 1.32
// fails to optimise some int8 graphs.
constexpr int64_t usual_opset = 20;
// Protocol Buffers' limit, less room for the nodes.
constexpr size_t most_constant_bytes = 2'000'000'000;

void write_attribute(Out out, const Attribute& attribute) {
  out.add_string(attribute_field::name, attribute.name);
  int32_t type = attribute_type::integers;
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    out.add_int64(attribute_field::integer, *integer);
    type = attribute_type::integer;
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    out.add_float(attribute_field::real, *real);
    type = attribute_type::real;
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    out.add_string(attribute_field::text, *text);
    type = attribute_type::text;
  } else if (const auto* reals = std::get_if<std::vector<float>>(&attribute.value)) {
    for (const float each : *reals) out.add_float(attribute_field::reals, each);
    type = attribute_type::reals;
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute.value)) {
    for (const std::string& each : *texts) out.add_string(attribute_field::texts, each);
    type = attribute_type::texts;
  } else {
    for (const int64_t each : std::get<Integers>(attribute.value))
      out.add_int64(attribute_field::integers, each);
  }
  out.add_int32(attribute_field::type, type);
}

void write_port(Out out, const Port& port) {
  std::string dims;
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    Out shape(dims);
    Out dim(shape, shape_field::dim);
    if (port.symbols[axis].empty()) {
      dim.add_int64(dim_field::value, port.shape[axis]);
    } else {
      dim.add_string(dim_field::name, port.symbols[axis]);
    }
  }
  out.add_string(value_info_field::name, port.name);
  Out type(out, value_info_field::type);
  Out tensor(type, type_field::tensor);
  tensor.add_int32(tensor_type_field::element_type, element_type_of(port.dtype));
  // A nested writer would drop a scalar's empty shape, and with it the rank.
  tensor.add_message(tensor_type_field::shape, dims);
}

}  // namespace

Name Message::unique_name(const std::string& wanted) {
  const Name stem = wanted.empty() ? "tensor" : printable(wanted);
  Name name = stem;
  while (!taken_.emplace(name, 1).second) name = fmt::format("{}_{}", stem, ++taken_[stem]);
  return name;
}

Name Message::add(const char* type, std::vector<Name> inputs, std::vector<Attribute> attributes,
                  int results) {
  // The node that does a layer's work takes the layer's own name.
  constexpr std::string_view helpers[] = {
      "QuantizeLinear", "DequantizeLinear", "Transpose", "Reshape", "Cast", "Shape"};
  const Name name = unique_name(
      std::ranges::count(helpers, type) == 0 && !taken_.contains(layer) ? layer : layer + "/" + type);
  Node& node = nodes_.emplace_back(Node{type, std::move(inputs), {name}, std::move(attributes)});
  for (int i = 1; i < results; ++i) {
    node.outputs.push_back(fmt::format("{}.{}", name, i));
    require(taken_.emplace(node.outputs.back(), 1).second, "two tensors are named '{}'", node.outputs.back());
  }
  results_.insert(node.outputs.begin(), node.outputs.end());
  return name;
}

Name Message::add_helper(const char* type, std::vector<Name> inputs, std::vector<Attribute> attributes) {
  const std::string own = std::exchange(layer, layer + "/size");
  const Name name = add(type, std::move(inputs), std::move(attributes));
  layer = own;
  return name;
}

Name Message::constant(DType dtype, const Shape& shape, const Bytes& bytes) {
  Fingerprint fingerprint;
  fingerprint.mix(dtype);
  fingerprint.mix(shape);
  fingerprint.mix(bytes.data(), bytes.size());
  const auto [found, added] = constant_positions_.emplace(fingerprint, constants_.size());
  if (added) {
    constants_.push_back({unique_name(layer + "/constant"), dtype, shape, bytes});
    constants_by_name_[constants_.back().name] = found->second;
  }
  return constants_[found->second].name;
}

Name Message::integers(const Integers& numbers) {
  return constant(DType::int64, {std::ssize(numbers)},
                  Bytes::copy_of(numbers.data(), numbers.size() * sizeof(int64_t)));
}

Name Message::cast(const Name& tensor, DType dtype) {
  return add("Cast", {tensor}, {{"to", int64_t{element_type_of(dtype)}}});
}

void Message::add_output(const Name& tensor, Port port) {
  const bool is_free = results_.contains(tensor) && !renamed_.contains(tensor);
  renamed_[is_free ? tensor : add("Identity", {tensor})] = port.name;
  outputs_.push_back(std::move(port));
}

const Name& Message::final_name(const Name& tensor) const {
  const auto found = renamed_.find(tensor);
  return found == renamed_.end() ? tensor : found->second;
}

const Message::Constant* Message::int8_constant(const Name& name) const {
  const auto found = constants_by_name_.find(name);
  const Constant* constant = found == constants_by_name_.end() ? nullptr : &constants_[found->second];
  return constant != nullptr && constant->dtype == DType::int8 ? constant : nullptr;
}

Name Message::as_uint8(const Name& name) {
  const Constant source = *int8_constant(name);
  std::vector<uint8_t> codes;
  for (const int8_t code : source.bytes.as<int8_t>()) codes.push_back(static_cast<uint8_t>(code + 128));
  return constant(DType::uint8, source.shape, Bytes::copy_of(codes.data(), codes.size()));
}

// With `session.x64quantprecision`, ONNX Runtime turns int8 weights and their zero points into uint8 once for
// each reader, and fails on meeting one again. So zero points are copied, and weights that have several
// readers are uint8 from the start.
void Message::unshare_int8_weights() {
  const auto is_weights = [&](const Node& node) {
    return node.type == std::string_view("DequantizeLinear") && int8_constant(node.inputs[0]) != nullptr;
  };
  std::map<Name, int> readers;
  for (const auto& [tensor, output] : renamed_) ++readers[tensor];
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    for (const Name& input : node->inputs)
      readers[input] += is_weights(*node) ? readers[node->outputs[0]] : 1;
  }
  std::map<Name, Name> unsigned_twins;
  for (Node& node : nodes_) {
    if (!is_weights(node)) continue;
    layer = node.outputs[0];
    Name& weights = node.inputs[0];
    Name& zero_points = node.inputs[2];
    if (readers[weights] > 1) {
      Name& twin = unsigned_twins[weights];
      weights = twin = twin.empty() ? as_uint8(weights) : twin;
      zero_points = as_uint8(zero_points);
    } else {
      Constant copy = *int8_constant(zero_points);
      zero_points = copy.name = unique_name(layer + "/zero_point");
      constants_.push_back(std::move(copy));
    }
  }
}

std::string Message::serialize() {
  unshare_int8_weights();
  std::set<std::string_view> needed;
  const auto is_needed = [&](const Name& tensor) { return needed.contains(tensor); };
  for (const auto& [tensor, name] : renamed_) needed.insert(tensor);
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (std::ranges::any_of(node->outputs, is_needed))
      needed.insert(node->inputs.begin(), node->inputs.end());
  }
  size_t constant_bytes = 0;
  for (const Constant& constant : constants_)
    constant_bytes += is_needed(constant.name) ? constant.bytes.size() : 0;
  if (constant_bytes > most_constant_bytes)
    fail(Code::limit_exceeded, "the weights take {} bytes, more than the 2 GB that one ONNX file holds",
         constant_bytes);

  std::string bytes;
  bytes.reserve(constant_bytes + 256 * (nodes_.size() + constants_.size()));
  Out model(bytes);
  model.add_int64(model_field::ir_version, ir_version);
  model.add_string(model_field::producer_name, "sprat");
  Out(model, model_field::opset_import)
      .add_int64(opset_field::version, usual_opset + (needs_next_opset ? 1 : 0));
  Out graph(model, model_field::graph);
  graph.add_string(graph_field::name, "main");
  for (const Node& node : nodes_) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    Out out(graph, graph_field::node);
    for (const Name& input : node.inputs) out.add_string(node_field::input, final_name(input));
    for (const Name& output : node.outputs) out.add_string(node_field::output, final_name(output));
    out.add_string(node_field::name, node.outputs[0]);
    out.add_string(node_field::op_type, node.type);
    for (const Attribute& attribute : node.attributes)
      write_attribute({out, node_field::attribute}, attribute);
    if (node.metadata.first == nullptr) continue;
    Out entry(out, node_field::metadata);
    entry.add_string(entry_field::key, node.metadata.first);
    entry.add_string(entry_field::value, node.metadata.second);
  }
  for (const Constant& constant : constants_) {
    if (!is_needed(constant.name)) continue;
    Out out(graph, graph_field::initializer);
    for (const int64_t dim : constant.shape) out.add_int64(tensor_field::dims, dim);
    out.add_int32(tensor_field::data_type, element_type_of(constant.dtype));
    out.add_string(tensor_field::name, constant.name);
    out.add_bytes(tensor_field::raw_data, constant.bytes.text().data(), constant.bytes.size());
  }
  for (const Port& port : inputs_) write_port({graph, graph_field::input}, port);
  for (const Port& port : outputs_) write_port({graph, graph_field::output}, port);
  graph.commit();
  return bytes;
}

}  // namespace sprat::emit

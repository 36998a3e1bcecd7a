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

void write_values(Out& out, const Attribute& attribute) {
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
    if (port.shape[axis] < 0) {
      shape.add_message(shape_field::dim, std::string());
      continue;
    }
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
  Node& node = part(current).nodes.emplace_back(Node{type, std::move(inputs), {name}, std::move(attributes)});
  for (int i = 1; i < results; ++i) {
    node.outputs.push_back(fmt::format("{}.{}", name, i));
    require(taken_.emplace(node.outputs.back(), 1).second, "two tensors are named '{}'", node.outputs.back());
  }
  for (const Name& output : node.outputs) homes_[output] = current;
  return name;
}

Subgraph Message::add_subgraph() {
  parts_.emplace_back();
  return static_cast<Subgraph>(parts_.size() - 1);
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
  const bool is_free = homes_.contains(tensor) && homes_[tensor] == current && !renamed_.contains(tensor);
  const Name result = is_free ? tensor : add("Identity", {tensor});
  renamed_[result] = port.name;
  part(current).results.push_back(result);
  part(current).outputs.push_back(std::move(port));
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
  std::vector<Node*> nodes;
  for (Part& each : parts_) {
    for (Node& node : each.nodes) nodes.push_back(&node);
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const Name& input : (*node)->inputs)
      readers[input] += is_weights(**node) ? readers[(*node)->outputs[0]] : 1;
  }
  std::map<Name, Name> unsigned_twins;
  for (Node* each : nodes) {
    Node& node = *each;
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

class Message::Serializer {
 public:
  explicit Serializer(Message& message) : message_(message) { find_needed(Subgraph::main); }

  std::string run() const {
    size_t constant_bytes = 0;
    for (const Constant& constant : message_.constants_)
      constant_bytes += needed_.contains(constant.name) ? constant.bytes.size() : 0;
    if (constant_bytes > most_constant_bytes)
      fail(Code::limit_exceeded, "the weights take {} bytes, more than the 2 GB that one ONNX file holds",
           constant_bytes);

    std::string bytes;
    bytes.reserve(constant_bytes + 256 * message_.taken_.size());
    Out model(bytes);
    model.add_int64(model_field::ir_version, ir_version);
    model.add_string(model_field::producer_name, "sprat");
    Out(model, model_field::opset_import)
        .add_int64(opset_field::version, usual_opset + (message_.needs_next_opset ? 1 : 0));
    write_graph({model, model_field::graph}, Subgraph::main);
    return bytes;
  }

 private:
  bool is_needed(const Node& node) const {
    return std::ranges::any_of(node.outputs, [&](const Name& tensor) { return needed_.contains(tensor); });
  }

  void find_needed(Subgraph graph) {
    const Part& own = message_.part(graph);
    needed_.insert(own.results.begin(), own.results.end());
    for (auto node = own.nodes.rbegin(); node != own.nodes.rend(); ++node) {
      if (!is_needed(*node)) continue;
      needed_.insert(node->inputs.begin(), node->inputs.end());
      for (const Attribute& attribute : node->attributes) {
        if (const auto* inner = std::get_if<Subgraph>(&attribute.value)) find_needed(*inner);
      }
    }
  }

  const Name& final_name(const Name& tensor) const {
    const auto found = message_.renamed_.find(tensor);
    return found == message_.renamed_.end() ? tensor : found->second;
  }

  void write_attribute(Out out, const Attribute& attribute) const {
    out.add_string(attribute_field::name, attribute.name);
    const auto* inner = std::get_if<Subgraph>(&attribute.value);
    if (inner == nullptr) return write_values(out, attribute);
    write_graph({out, attribute_field::graph}, *inner);
    out.add_int32(attribute_field::type, attribute_type::graph);
  }

  void write_node(Out out, const Node& node) const {
    for (const Name& input : node.inputs) out.add_string(node_field::input, final_name(input));
    for (const Name& output : node.outputs) out.add_string(node_field::output, final_name(output));
    out.add_string(node_field::name, node.outputs[0]);
    out.add_string(node_field::op_type, node.type);
    for (const Attribute& attribute : node.attributes)
      write_attribute({out, node_field::attribute}, attribute);
    if (node.metadata.first == nullptr) return;
    Out entry(out, node_field::metadata);
    entry.add_string(entry_field::key, node.metadata.first);
    entry.add_string(entry_field::value, node.metadata.second);
  }

  void write_graph(Out graph, Subgraph which) const {
    const Part& own = message_.part(which);
    const bool is_main = which == Subgraph::main;
    graph.add_string(graph_field::name, is_main ? "main" : fmt::format("body{}", static_cast<size_t>(which)));
    for (const Node& node : own.nodes) {
      if (is_needed(node)) write_node({graph, graph_field::node}, node);
    }
    for (const Constant& constant : message_.constants_) {
      if (!is_main || !needed_.contains(constant.name)) continue;
      Out out(graph, graph_field::initializer);
      for (const int64_t dim : constant.shape) out.add_int64(tensor_field::dims, dim);
      out.add_int32(tensor_field::data_type, element_type_of(constant.dtype));
      out.add_string(tensor_field::name, constant.name);
      out.add_bytes(tensor_field::raw_data, constant.bytes.text().data(), constant.bytes.size());
    }
    for (const Port& port : own.inputs) write_port({graph, graph_field::input}, port);
    for (const Port& port : own.outputs) write_port({graph, graph_field::output}, port);
  }

  Message& message_;
  std::set<std::string_view> needed_;
};

std::string Message::serialize() {
  unshare_int8_weights();
  return Serializer(*this).run();
}

}  // namespace sprat::emit

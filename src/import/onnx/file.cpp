// Protobuf to `File`. Unknown fields are skipped, and weights stay where they lie in the file.
#include "import/onnx/file.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "base/checked.h"
#include "import/aten/types.h"
#include "import/onnx/external_data.h"
#include "import/onnx/schema.h"

namespace sprat::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

// One message. protozero only asserts that a field has the wire type that is asked for, so that is checked
// here.
class Message {
 public:
  explicit Message(Name bytes) : reader_(bytes.data(), bytes.size()) {}

  // Skips the current field unless it has been read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  uint32_t field() const { return reader_.tag(); }

  Name text() {
    take(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }
  Message message() { return Message(text()); }
  int64_t integer() {
    take(Wire::varint);
    return reader_.get_int64();
  }

  // A repeated field may be packed or not.
  void append_to(std::vector<int64_t>& values) {
    if (reader_.wire_type() == Wire::varint) return values.push_back(integer());
    take(Wire::length_delimited);
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  // The bytes of one number of fixed width, or of a packed run of them.
  Name fixed() {
    if (reader_.wire_type() == Wire::length_delimited) return text();
    require(reader_.wire_type() != Wire::varint, "field {} holds no floats. The file is damaged", field());
    const protozero::data_view rest = reader_.data();
    reader_.skip();
    unread_ = false;
    return {rest.data(), rest.size() - reader_.length()};
  }

 private:
  void take(Wire wire) {
    require(reader_.wire_type() == wire, "field {} has the wrong kind of value. The file is damaged",
            field());
    unread_ = false;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

Name domain_of(Name written) { return written == "ai.onnx" ? Name() : written; }

Shape shape_of(const std::vector<int64_t>& dims, Name name) {
  return at_place(printable(name), [&] { return aten::shape_from(dims); });
}

// The version, if it is that of ONNX's own domain.
std::optional<int64_t> read_opset(Message message) {
  Name domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.field() == opset_field::domain) domain = domain_of(message.text());
    if (message.field() == opset_field::version) version = message.integer();
  }
  return domain.empty() ? std::optional(version) : std::nullopt;
}

std::pair<Name, Name> read_entry(Message message) {
  std::pair<Name, Name> entry;
  while (message.next()) {
    if (message.field() == entry_field::key) entry.first = message.text();
    if (message.field() == entry_field::value) entry.second = message.text();
  }
  return entry;
}

void read_shape(Message message, ValueInfo& info) {
  std::vector<int64_t> dims;
  info.dim_names.clear();
  while (message.next()) {
    if (message.field() != shape_field::dim) continue;
    dims.push_back(-1);
    info.dim_names.emplace_back();
    for (Message dim = message.message(); dim.next();) {
      if (dim.field() == dim_field::value) dims.back() = std::max<int64_t>(dim.integer(), -1);
      if (dim.field() == dim_field::name) info.dim_names.back() = dim.text();
    }
  }
  info.shape = shape_of(dims, info.name);
}

void read_type(Message message, ValueInfo& info) {
  while (message.next()) {
    if (message.field() != type_field::tensor) continue;
    for (Message tensor = message.message(); tensor.next();) {
      if (tensor.field() == tensor_type_field::element_type)
        info.element_type = static_cast<int32_t>(tensor.integer());
      if (tensor.field() == tensor_type_field::shape) read_shape(tensor.message(), info);
    }
  }
}

ValueInfo read_value_info(Message message) {
  ValueInfo info;
  while (message.next()) {
    if (message.field() == value_info_field::name) info.name = message.text();
    if (message.field() == value_info_field::type) read_type(message.message(), info);
  }
  return info;
}

// Each integer holds the bits of one element, or of two of four bits.
Bytes narrowed(const std::vector<int64_t>& integers, int32_t element_type) {
  const size_t width = byte_size(dtype_of_element_type(element_type).value_or(DType::uint8));
  const Buffer bytes(integers.size() * width);
  for (size_t i = 0; i < integers.size(); ++i) std::memcpy(bytes.data() + i * width, &integers[i], width);
  return bytes;
}

uint64_t parse_count(Name text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(), "'{}' is no offset or length",
          printable(text));
  return count;
}

class Reader {
 public:
  explicit Reader(const ImportRequest& request) : request_(request), external_(request) {}

  File read() {
    File file = {.bytes = request_.file};
    bool has_graph = false;
    bool has_opsets = false;
    for (Message message(request_.file.text()); message.next();) {
      if (message.field() == model_field::graph) {
        file.graph = read_graph(message.message(), 0);
        has_graph = true;
      } else if (message.field() == model_field::opset_import) {
        file.opset = read_opset(message.message()).value_or(file.opset);
        has_opsets = true;
      } else if (message.field() == model_field::function) {
        read_function(message.message(), file);
      } else if (message.field() == model_field::producer_name) {
        file.producer = message.text();
      }
    }
    require(has_graph && has_opsets,
            "this ONNX file has no {}. It is cut off or damaged; copy or download it again",
            has_graph ? "opset" : "graph");
    if (!file.graph.captured.empty())
      fail(Code::invalid_model, "nothing defines '{}'", printable(file.graph.captured[0]));
    std::erase_if(file.graph.inputs,
                  [&](const ValueInfo& input) { return file.graph.initializers.contains(input.name); });
    file.missing_files = external_.missing();
    return file;
  }

 private:
  // A part takes two bytes in the file and a hundred in memory, so parts are counted.
  void count_part() {
    constexpr size_t parts_of_a_node = 8;
    if (++parts_ / parts_of_a_node >= request_.limits.max_nodes) fail_as_too_large();
  }

  [[noreturn]] void fail_as_too_large() const {
    fail(Code::limit_exceeded, "the file has more than {} nodes, the limit", request_.limits.max_nodes);
  }

  Bytes in_file(Name part) const {
    return request_.file.slice(part.data() - request_.file.text().data(), part.size(), "a tensor");
  }

  Bytes external_bytes(const StoredTensor& tensor, const std::map<Name, Name>& entries) {
    const auto entry = [&](Name key) { return entries.contains(key) ? entries.at(key) : Name(); };
    const std::optional<Bytes>& file = external_.open(entry("location"));
    if (!file) return {};
    const uint64_t offset = entry("offset").empty() ? 0 : parse_count(entry("offset"));
    const DType dtype = dtype_of_element_type(tensor.element_type).value_or(DType::uint4);
    const uint64_t length =
        entry("length").empty() ? byte_size(dtype, tensor.shape.elements()) : parse_count(entry("length"));
    return file->slice(offset, length,
                       fmt::format("'{}' in '{}'", printable(tensor.name), printable(entry("location"))));
  }

  StoredTensor read_tensor(Message message) {
    count_part();
    StoredTensor tensor;
    std::vector<int64_t> dims;
    std::vector<int64_t> integers;
    std::vector<Name> runs;
    std::map<Name, Name> entries;
    bool external = false;
    while (message.next()) {
      // clang-format off
      switch (message.field()) {
        case tensor_field::name: tensor.name = message.text(); break;
        case tensor_field::dims: message.append_to(dims); break;
        case tensor_field::data_type: tensor.element_type = static_cast<int32_t>(message.integer()); break;
        case tensor_field::raw_data: runs = {message.text()}; break;
        case tensor_field::float_data: case tensor_field::double_data: runs.push_back(message.fixed()); break;
        case tensor_field::int32_data: case tensor_field::int64_data: case tensor_field::uint64_data:
          message.append_to(integers); break;
        case tensor_field::external_data: entries.insert(read_entry(message.message())); break;
        case tensor_field::data_location: external = message.integer() != 0; break;
        default: break;
      }
      // clang-format on
    }
    tensor.shape = shape_of(dims, tensor.name);
    checked_elements(tensor.shape);
    if (external) {
      tensor.bytes = external_bytes(tensor, entries);
    } else if (!integers.empty()) {
      tensor.bytes = narrowed(integers, tensor.element_type);
    } else if (runs.size() == 1) {
      tensor.bytes = in_file(runs[0]);
    } else {
      std::string joined;
      for (const Name run : runs) joined += run;
      tensor.bytes = Bytes::copy_of(joined.data(), joined.size());
    }
    return tensor;
  }

  Attribute read_attribute(Message message, int depth) {
    count_part();
    Attribute attribute;
    std::string reals;
    int64_t type = 0;
    while (message.next()) {
      // clang-format off
      switch (message.field()) {
        case attribute_field::name: attribute.name = message.text(); break;
        case attribute_field::reference: attribute.reference = message.text(); break;
        case attribute_field::type: type = message.integer(); break;
        case attribute_field::integer: case attribute_field::integers: message.append_to(attribute.integers); break;
        case attribute_field::real: case attribute_field::reals: reals += message.fixed(); break;
        case attribute_field::text: case attribute_field::texts: attribute.texts.push_back(message.text()); break;
        case attribute_field::tensor: attribute.tensor = std::make_shared<StoredTensor>(read_tensor(message.message())); break;
        case attribute_field::graph: attribute.graph = std::make_shared<Body>(read_graph(message.message(), depth + 1)); break;
        default: break;
      }
      // clang-format on
    }
    attribute.reals.resize(reals.size() / sizeof(float));
    reals.copy(reinterpret_cast<char*>(attribute.reals.data()), attribute.reals.size() * sizeof(float));
    // Some writers leave out a value that is zero or empty.
    if (type == attribute_type::integer) attribute.integers.resize(1);
    if (type == attribute_type::real) attribute.reals.resize(1);
    if (type == attribute_type::text) attribute.texts.resize(1);
    return attribute;
  }

  // sprat's own entry counts as an attribute.
  void read_own_metadata(Message entry, Operation& operation) {
    count_part();
    const auto [key, value] = read_entry(entry);
    if (key == scaling_key || key == input_codes_key)
      operation.attributes.push_back({.name = key, .texts = {value}});
  }

  Operation read_operation(Message message, int depth) {
    if (++operations_ > request_.limits.max_nodes) fail_as_too_large();
    Operation operation;
    while (message.next()) {
      // clang-format off
      switch (message.field()) {
        case node_field::input: count_part(); operation.inputs.push_back(message.text()); break;
        case node_field::output: count_part(); operation.outputs.push_back(message.text()); break;
        case node_field::name: operation.name = message.text(); break;
        case node_field::op_type: operation.type = message.text(); break;
        case node_field::domain: operation.domain = domain_of(message.text()); break;
        case node_field::overload: operation.overload = message.text(); break;
        case node_field::attribute: operation.attributes.push_back(read_attribute(message.message(), depth)); break;
        case node_field::metadata: read_own_metadata(message.message(), operation); break;
        default: break;
      }
      // clang-format on
    }
    return operation;
  }

  Body read_graph(Message message, int depth) {
    if (depth > request_.limits.max_nesting)
      fail(Code::limit_exceeded, "subgraphs are nested more than {} deep, the limit",
           request_.limits.max_nesting);
    Body body;
    while (message.next()) {
      const uint32_t field = message.field();
      if (field == graph_field::node) {
        body.operations.push_back(read_operation(message.message(), depth));
      } else if (field == graph_field::initializer) {
        const StoredTensor tensor = read_tensor(message.message());
        body.initializers.insert_or_assign(tensor.name, tensor);
      } else if (field == graph_field::input || field == graph_field::output) {
        count_part();
        (field == graph_field::input ? body.inputs : body.outputs)
            .push_back(read_value_info(message.message()));
      } else if (field == graph_field::sparse_initializer) {
        fail(Code::unsupported, "sparse tensors are not supported. Save the model with dense weights");
      }
    }
    sort_operations(body);
    return body;
  }

  void read_function(Message message, File& file) {
    count_part();
    Function function;
    Name domain;
    Name name;
    Name overload;
    while (message.next()) {
      // clang-format off
      switch (message.field()) {
        case function_field::name: name = message.text(); break;
        case function_field::domain: domain = domain_of(message.text()); break;
        case function_field::overload: overload = message.text(); break;
        case function_field::input: count_part(); function.body.inputs.push_back({message.text()}); break;
        case function_field::output: count_part(); function.body.outputs.push_back({message.text()}); break;
        case function_field::node: function.body.operations.push_back(read_operation(message.message(), 0)); break;
        case function_field::default_attribute: function.defaults.push_back(read_attribute(message.message(), 0)); break;
        case function_field::opset_import: if (const auto opset = read_opset(message.message())) function.opset = opset; break;
        default: break;
      }
      // clang-format on
    }
    sort_operations(function.body);
    file.functions.insert_or_assign({domain, name, overload}, std::move(function));
  }

  const ImportRequest& request_;
  ExternalData external_;
  size_t operations_ = 0;
  size_t parts_ = 0;
};

}  // namespace

File read_file(const ImportRequest& request) {
  try {
    return Reader(request).read();
  } catch (const protozero::exception&) {
    fail(Code::invalid_model, "this ONNX file is cut off or damaged; copy or download it again");
  }
}

std::string name_of_element_type(int64_t element_type) {
  if (const std::optional<DType> dtype = dtype_of_element_type(element_type)) return name_of(*dtype);
  // clang-format off
  switch (element_type) {
    case 0: return "sequence, map or optional";
    case 8: return "string";
    case 14: case 15: return "complex";
    case 17: case 18: case 19: case 20: case 24: return "float8";
    case int4_element_type: return "int4";
    case 23: return "float4";
    case 25: return "uint2";
    case 26: return "int2";
    case 27: case 28: return "float6";
    default: return fmt::format("element type {}", element_type);
  }
  // clang-format on
}

}  // namespace sprat::onnx

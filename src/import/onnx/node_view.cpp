#include "import/onnx/node_view.h"

#include <algorithm>

#include "import/onnx/interpreter.h"
#include "import/onnx/schema.h"
#include "ops/elements.h"

namespace sprat::onnx {
namespace {

template <class T>
std::vector<T> contents_of(const NodeView& node, size_t index) {
  constexpr int64_t most_elements = 1 << 16;
  const Value value = node.codes(index);
  require(value.type().elements() <= most_elements, "input {} of shape {} is too large for a list", index,
          value.shape());
  std::vector<T> values(static_cast<size_t>(value.type().elements()));
  if (values.empty()) return values;
  // Reading would pin every size in the test, and this guards only its outcome.
  if (ops::is_flag_of_found_sizes(value)) {
    std::ranges::transform(ops::read_sizes(value), values.begin(),
                           [](Dim flag) { return static_cast<T>(flag.pinned()); });
    return values;
  }
  const Bytes bytes = value.graph().read(value);
  load({value.type(), const_cast<std::byte*>(bytes.data())}, 0, 1, std::ssize(values), values.data());
  return values;
}

template <class T>
T only_element(const std::vector<T>& values, size_t index) {
  require(values.size() == 1, "input {} has {} elements, where one is needed", index, values.size());
  return values[0];
}

Status unpack_int4(const Call& call) {
  for (int64_t i = 0, count = call.out.elements(); i < count; ++i) {
    const int nibble = call.in[0].as<uint8_t>()[i / 2] >> (i % 2 * 4) & 15;
    call.out.as<int8_t>()[i] = static_cast<int8_t>((nibble ^ 8) - 8);
  }
  return Status::ok;
}

constinit const Op unpack_int4_op{.name = "unpack_int4", .reference = unpack_int4};

}  // namespace

NodeView NodeView::with(const std::vector<Value>& operands) const {
  NodeView other = *this;
  other.inputs.clear();
  for (const Value operand : operands) other.inputs.push_back(operand ? Item(operand) : Item());
  return other;
}

const Item& NodeView::item(size_t index) const {
  require(has(index), "input {} is missing", index);
  return inputs[index];
}

std::vector<Value> NodeView::tensors() const {
  std::vector<Value> all = {(*this)[0]};
  for (size_t i = 1; i < inputs.size(); ++i) all.push_back((*this)[i]);
  return all;
}

std::vector<int64_t> NodeView::read_integers(size_t index) const {
  if (!is_float(codes(index).dtype())) return contents_of<int64_t>(*this, index);
  std::vector<int64_t> values;
  for (const double real : read_reals(index)) values.push_back(saturate<int64_t>(real));
  return values;
}

std::vector<double> NodeView::read_reals(size_t index) const { return contents_of<double>(*this, index); }
int64_t NodeView::read_integer(size_t index) const { return only_element(read_integers(index), index); }
double NodeView::read_real(size_t index) const { return only_element(read_reals(index), index); }

Scalar NodeView::read_scalar(size_t index) const {
  const DType dtype = codes(index).dtype();
  if (is_float(dtype)) return read_real(index);
  const int64_t integer = read_integer(index);
  return dtype == DType::uint64 ? Scalar(static_cast<uint64_t>(integer)) : Scalar(integer);
}

std::vector<Dim> NodeView::read_sizes(size_t index) const {
  const Value list = (*this)[index];
  if (!is_float(list.dtype()) && !list.is_empty() && list.type().elements() <= most_sizes)
    return ops::read_sizes(list);
  const std::vector<int64_t> fixed = read_integers(index);
  return {fixed.begin(), fixed.end()};
}

Dim NodeView::read_size(size_t index) const { return only_element(read_sizes(index), index); }

std::vector<Dim> NodeView::sizes_from(Name name, size_t index) const {
  const std::vector<int64_t> fixed = integers(name);
  return has(index) ? read_sizes(index) : std::vector<Dim>(fixed.begin(), fixed.end());
}

std::vector<int64_t> NodeView::integers_from(Name name, size_t index) const {
  return has(index) ? read_integers(index) : integers(name);
}

const Attribute& NodeView::attribute(Name name) const {
  require(has_attribute(name), "attribute '{}' is missing", name);
  return *attributes.at(name);
}

int64_t NodeView::integer(Name name) const {
  require(attribute(name).integers.size() == 1, "attribute '{}' is not one integer", name);
  return attribute(name).integers[0];
}

double NodeView::real(Name name) const {
  require(attribute(name).reals.size() == 1, "attribute '{}' is not one float", name);
  return attribute(name).reals[0];
}

Name NodeView::text(Name name, Name absent) const {
  if (!has_attribute(name)) return absent;
  require(attribute(name).texts.size() == 1, "attribute '{}' is not one string", name);
  return attribute(name).texts[0];
}

size_t NodeView::choice(Name name, std::initializer_list<Name> options) const {
  const Name given = text(name);
  const auto* found = given.empty() ? options.begin() : std::ranges::find(options, given);
  if (found == options.end()) fail(Code::unsupported, "{} '{}' is not supported", name, printable(given));
  return found - options.begin();
}

std::vector<int64_t> NodeView::integers(Name name) const {
  return has_attribute(name) ? attribute(name).integers : std::vector<int64_t>();
}

Shape NodeView::per_axis(Name name, int count, int64_t absent) const {
  const std::vector<int64_t> values = integers(name);
  if (values.empty()) return filled_shape(count, absent);
  require(std::ssize(values) == count, "attribute '{}' has {} numbers, where {} are needed", name,
          values.size(), count);
  return shape_from(values);
}

DType NodeView::dtype(Name name, DType absent) const {
  return integer(name, 0) == 0 ? absent : checked_element_type(integer(name));
}

int64_t NodeView::checked_axis(int64_t axis, int rank) {
  require(rank > 0, "a scalar has no axis {}", axis);
  return wrap_axis(axis, rank);
}

Shape axes_from(const std::vector<int64_t>& axes, int rank) {
  Shape wrapped = shape_from(axes);
  for (int64_t& axis : wrapped) axis = NodeView::checked_axis(axis, rank);
  return wrapped;
}

DType checked_element_type(int64_t element_type) {
  const std::optional<DType> dtype = dtype_of_element_type(element_type);
  if (!dtype || dtype == DType::uint4)
    fail(Code::unsupported, "{} tensors are not supported here", name_of_element_type(element_type));
  return *dtype;
}

Value constant_from(Graph& graph, const StoredTensor& tensor) {
  const bool int4 = tensor.element_type == int4_element_type;
  const bool packed = int4 || tensor.element_type == element_type_of(DType::uint4);
  const Value stored = graph.constant(
      {packed ? DType::uint4 : checked_element_type(tensor.element_type), tensor.shape}, tensor.bytes);
  return int4 ? graph.add(unpack_int4_op, {stored}, {DType::int8, tensor.shape}) : stored;
}

bool is_int4(Value value) { return value.is(unpack_int4_op); }

}  // namespace sprat::onnx

#include "emit/onnx/writer.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "passes/coded_weights.h"

namespace sprat::emit {
namespace {

TensorInfo info_of(const Port& port) {
  TensorInfo info = {port.name, port.dtype, port.shape};
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    if (port.symbols[axis].empty()) continue;
    info.shape[axis] = -1;
    info.dynamic = true;
  }
  return info;
}

// The lowest or the highest integer of a type.
Scalar extreme_of(DType dtype, double end) {
  const int bits = bit_width(dtype);
  if (dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::uint32 || dtype == DType::uint64)
    return end < 0 ? 0 : UINT64_MAX >> (64 - bits);
  return (end < 0 ? INT64_MIN : INT64_MAX) >> (64 - bits);
}

}  // namespace

OnnxFile Writer::write(const MethodInfo& method) {
  OnnxFile file;
  std::map<Series, std::string> symbols;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Value input = graph_.inputs[i];
    const Port described = port(method.inputs[i].name, input, symbols);
    message.add_input(described);
    file.inputs.push_back(info_of(described));
    written_[input->id] = {described.name, identity_order(input.rank())};
    note_sizes(input);
  }
  std::vector<Port> outputs;
  for (size_t i = 0; i < graph_.outputs.size(); ++i)
    outputs.push_back(port(method.outputs.at(i).name, graph_.outputs[i], symbols));

  // In this order no node waits for another, so nothing recurses deeply.
  for (const Value node : graph_.schedule()) {
    if (!traces.is_fixed(node)) written(node);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    message.layer = outputs[i].name;
    message.add_output(stored(graph_.outputs[i]), outputs[i]);
    file.outputs.push_back(info_of(outputs[i]));
  }
  file.bytes = message.serialize();
  file.warnings = warnings_;
  return file;
}

Port Writer::port(const std::string& name, Value value, std::map<Series, std::string>& symbols) {
  Port described = {message.unique_name(name), value.dtype(), value.shape()};
  for (const Series& dimension : traces.series(value, &Value::shape)) {
    const std::string own = fmt::format("{}_dim{}", described.name, described.symbols.size());
    described.symbols.push_back(is_steady(dimension) ? "" : symbols.emplace(dimension, own).first->second);
  }
  return described;
}

void Writer::note_sizes(Value value) {
  const auto found = written_.find(value->id);
  if (found == written_.end()) return;
  const std::vector<Series> dimensions = traces.series(value, &Value::shape);
  for (int axis = 0; axis < value.rank(); ++axis)
    sizes_.note(dimensions[axis], found->second.tensor, found->second.order[axis]);
}

const Written& Writer::written(Value value) {
  if (const auto found = written_.find(value->id); found != written_.end()) return found->second;
  // Quantized constants stay quantized, so their recipe is written.
  if (traces.is_fixed(value) && !passes::is_dequantized(value))
    return written_[value->id] = {message.constant(value.dtype(), value.shape(), evaluate(value)),
                                  identity_order(value.rank())};
  if (!traces.is_fixed(value)) message.layer = graph_.layer_name(value);
  for (const Value operand : value->inputs) note_sizes(operand);
  const Written& result = written_[value->id] =
      at_place(printable(message.layer), [&] { return write_node(value); });
  note_sizes(value);
  return result;
}

Written Writer::write_node(Value node) {
  for (const auto family :
       {layout_lowerings(), arithmetic_lowerings(), layer_lowerings(), resize_lowerings()}) {
    const auto found = std::ranges::find(family, node->op, &Lowering::op);
    if (found != family.end()) return found->write(*this, node);
  }
  fail(Code::unsupported, "{} cannot be written as ONNX", node->op->name);
}

Name Writer::stored(Value value, const Shape& order) {
  if (traces.is_fixed(value) && !passes::is_dequantized(value) && order != identity_order(order.rank()))
    return stored(ops::transpose(value, inverse_order(order)));
  const auto& [tensor, own] = written(value);
  if (own == order) return tensor;
  const Integers moves = integers_of(as_stored(own, order));
  Name& moved = transposed_[{tensor, moves}];
  if (moved.empty()) moved = message.add("Transpose", {tensor}, {{"perm", moves}});
  return moved;
}

Name Writer::real(Value value, const Shape& order) {
  return value.quant() ? dequantized(stored(value, order), value.type()) : stored(value, order);
}

Name Writer::dequantized(const Name& codes, const TensorType& type) {
  const Quant quant = type.quant;
  message.needs_next_opset |= bit_width(type.dtype) == 16;
  Name& reals = dequantized_[{codes, quant.scale, quant.zero_point}];
  if (!reals.empty()) return reals;
  // ONNX has no zero point for 32-bit codes.
  if (type.dtype == DType::int32) {
    const Name steps =
        quant.zero_point == 0 ? codes : message.add("Sub", {codes, message.scalar(quant.zero_point)});
    return reals = message.add("DequantizeLinear", {steps, message.scalar(quant.scale)});
  }
  return reals = message.add("DequantizeLinear",
                             {codes, message.scalar(quant.scale), number(type.dtype, quant.zero_point)});
}

Shape Writer::order_for(Value node, size_t operands) {
  Value largest;
  for (const Value operand : std::span(node->inputs).first(operands)) {
    if (!traces.is_fixed(operand) && (!largest || operand.type().elements() > largest.type().elements()))
      largest = operand;
  }
  return written(largest ? largest : node.input(0)).order;
}

Name Writer::clamped(const Name& tensor, DType dtype, const Bounds& bounds) {
  if (bounds.unbounded()) return tensor;
  if (is_float(dtype) && bounds.min == 0 && std::isinf(bounds.max)) return message.add("Relu", {tensor});
  // An absent bound is the largest finite number, which would clamp an infinity.
  if (is_float(dtype))
    return message.add("Clip", {tensor, number(dtype, bounds.min), number(dtype, bounds.max)});
  // The operator's own rule turns the bounds into integers.
  const auto bound = [&](double end) {
    return stored(ops::clamp(ops::full(graph_, {dtype, {}}, extreme_of(dtype, end)), bounds));
  };
  return message.add("Clip", {tensor, bound(-1), bound(1)});
}

Name Writer::quantized(const Name& tensor, const TensorType& type) {
  if (bit_width(type.dtype) > 16) fail(Code::unsupported, "ONNX cannot quantize to {}", type.dtype);
  message.needs_next_opset |= bit_width(type.dtype) == 16;
  return message.add("QuantizeLinear",
                     {tensor, message.scalar(type.quant.scale), number(type.dtype, type.quant.zero_point)});
}

Name Writer::dynamically_quantized(const Name& tensor) {
  Name& codes = dynamic_codes_[tensor];
  return codes = codes.empty() ? message.add("DynamicQuantizeLinear", {tensor}, {}, 3) : codes;
}

Written Writer::finish(Value node, Name tensor, const Shape& order, const Bounds& bounds) {
  if (!node.quant()) return {clamped(tensor, node.dtype(), bounds), order};
  // Quantizing clamps to the range of codes by itself.
  if (!passes::bounds_of_codes(code_bounds(bounds, node.type()), node.type()).unbounded())
    tensor = clamped(tensor, DType::float32, bounds);
  return {quantized(tensor, node.type()), order};
}

Name Writer::dequantized(const Name& tensor, Value like, DType codes, Value scales, Value zero_points) {
  if (!traces.is_fixed(scales) || (zero_points && !traces.is_fixed(zero_points))) return {};
  const Shape& blocks = scales.shape();
  Integers several;
  Integers partial;
  for (int axis = 0; axis < blocks.rank(); ++axis) {
    if (blocks[axis] != 1) several.push_back(axis);
    if (blocks[axis] != like.shape()[axis]) partial.push_back(axis);
  }
  Shape shape;
  std::vector<Attribute> attributes;
  if (several.size() == 1 && blocks[several[0]] == like.shape()[several[0]]) {
    shape = {blocks.elements()};
    attributes = {{"axis", several[0]}};
  } else if (!several.empty() && partial.size() == 1) {
    shape = blocks;
    attributes = {{"axis", partial[0]}, {"block_size", like.shape()[partial[0]] / blocks[partial[0]]}};
  } else if (!several.empty()) {
    return {};
  }
  message.needs_next_opset |= attributes.size() > 1 || bit_width(codes) == 16 || codes == DType::uint4;
  std::vector<Name> inputs = {tensor, stored(ops::reshape(scales, shape))};
  if (codes != DType::int32)
    inputs.push_back(stored(zero_points ? ops::reshape(ops::cast(zero_points, codes), shape)
                                        : ops::full(graph_, {codes, shape}, 0)));
  return message.add("DequantizeLinear", inputs, attributes);
}

Name Writer::number(DType dtype, Scalar value) {
  return message.constant(dtype, {}, evaluate(ops::full(graph_, {dtype, {}}, value)));
}

Name Writer::numbers(Value node, const std::function<Shape(Value)>& read) {
  return sizes_.vector(traces.series(node, read));
}

Name Writer::reshaped(const Name& tensor, Value node, const std::function<Shape(Value)>& shape) {
  std::vector<Series> dimensions = traces.series(node, shape);
  if (shape(node).elements() == 0)
    return message.add("Reshape", {tensor, sizes_.vector(dimensions)}, {{"allowzero", int64_t{1}}});
  // One dimension need not be said. The last that varies is the likeliest to have no simple formula.
  const auto open = std::find_if_not(dimensions.rbegin(), dimensions.rend(), is_steady);
  if (open != dimensions.rend()) *open = {-1};
  return message.add("Reshape", {tensor, sizes_.vector(dimensions)});
}

void Writer::warn(const std::string& text) {
  if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(text);
}

}  // namespace sprat::emit

#include "import/tflite/tensors.h"

#include <algorithm>

#include "import/lower/compose.h"

namespace sprat::tflite {
namespace {

using namespace lower;

bool is_packed(Element element) {
  return element == Element::int4 || element == Element::uint4 || element == Element::int2;
}

Value packed_value(Graph& graph, const TensorSpec& tensor) {
  const int64_t count = tensor.shape.elements();
  const int64_t size = ceil_div(count, tensor.element == Element::int2 ? 4 : 2);
  require(tensor.data.size() >= saturated_size(size), "its shape {} needs {} bytes, but it has {}",
          tensor.shape, size, tensor.data.size());
  Value bytes = graph.constant({DType::uint8, {size, 1}}, tensor.data.slice(0, size, "a tensor"));
  const auto first = [&](Value all) {
    return ops::reshape(ops::slice_axis(flattened(all), 0, 0, count), tensor.shape);
  };
  if (tensor.element == Element::int2) {
    const Value raised = ops::binary(Binary::shift_left, bytes, graph.constant<uint8_t>({4}, {6, 4, 2, 0}));
    return first(ops::binary(Binary::shift_right, ops::view(raised, {DType::int8, raised.dims()}), 6));
  }
  if (tensor.element == Element::int4) bytes = ops::binary(Binary::bitwise_xor, bytes, 0x88);
  if (count % 2 == 0) return ops::view(bytes, {DType::uint4, tensor.shape});
  return ops::cast(first(ops::cast(ops::view(bytes, {DType::uint4, {2 * size}}), DType::uint8)),
                   DType::uint4);
}

Value densified(Graph& graph, const TensorSpec& tensor) {
  const auto count = static_cast<int64_t>(tensor.positions->size() / sizeof(int32_t));
  const Value zeros = ops::full(graph, {tensor.dtype(), {tensor.shape.elements()}}, 0);
  return ops::reshape(ops::scatter(zeros, graph.constant({DType::int32, {count}}, *tensor.positions),
                                   graph.constant({tensor.dtype(), {count}}, tensor.data), {}),
                      tensor.shape);
}

Coded by_blocks(Value stored, const TensorSpec& tensor, const Subgraph& subgraph) {
  const auto [scales, zero_points, size] = *tensor.blocks;
  require(stored.rank() > 0 && size > 0 && stored.dims().back() % size == 0,
          "shape {} does not divide into blocks of {}", stored.dims(), size);
  const Dims shape = with_dim(stored.dims(), stored.rank() - 1, stored.dims().back() / size);
  const auto operand = [&](int32_t index, DType dtype) {
    require(index >= 0 && index < std::ssize(subgraph.tensors), "tensor {} does not exist", index);
    const TensorSpec& own = subgraph.tensors[index];
    return ops::reshape(ops::cast(unpacked(stored_value(stored.graph(), own), own), dtype), shape);
  };
  // Where there are no zero points, some writers leave the field at 0.
  return {stored, operand(scales, DType::float32),
          zero_points > 0 ? operand(zero_points, DType::int32) : Value()};
}

Coded by_channels(Value stored, const TensorSpec& tensor) {
  Graph& graph = stored.graph();
  const auto count = static_cast<int64_t>(tensor.scales.size());
  Shape shape = filled_shape(stored.rank(), 1);
  if (count != 1) {
    // Old files give a bias the axis of its weights.
    const int32_t axis = stored.rank() == 1 ? 0 : tensor.axis;
    require(axis >= 0 && axis < stored.rank() && stored.dims()[axis] == count,
            "{} scales do not fit axis {} of shape {}", count, axis, stored.dims());
    shape[axis] = count;
  }
  graph.charge_table(static_cast<double>(count));
  Coded coded = {stored, graph.constant(shape, tensor.scales.copy())};
  if (tensor.zero_points.bytes.find_first_not_of('\0') == std::string_view::npos) return coded;
  const size_t zeros = tensor.zero_points.size();
  require(zeros == 1 || zeros == tensor.scales.size(), "it has {} scales and {} zero points", count, zeros);
  const Value zero_points = graph.constant(zeros == 1 ? Shape() : shape, tensor.zero_points.copy());
  coded.zero_points = ops::broadcast_to(ops::cast(zero_points, DType::int32), shape);
  return coded;
}

}  // namespace

Quant carried_quant(const TensorSpec& tensor) {
  return bit_width(tensor.dtype()) <= 16 ? tensor.quant : Quant();
}

Value stored_value(Graph& graph, const TensorSpec& tensor) {
  if (tensor.positions) {
    if (is_packed(tensor.element))
      fail(Code::unsupported, "sparse codes of fewer than 8 bits are not supported");
    return ops::retag(densified(graph, tensor), carried_quant(tensor));
  }
  require(tensor.data.size() != 0 || tensor.shape.elements() == 0, "nothing computes it, and it has no data");
  if (is_packed(tensor.element)) return packed_value(graph, tensor);
  const Shape shape = tensor.element == Element::complex64 ? joined(tensor.shape, Shape{2}) : tensor.shape;
  return graph.constant({tensor.dtype(), shape, carried_quant(tensor)}, tensor.data);
}

Value unpacked(Value stored, const TensorSpec& tensor) {
  if (!is_packed(tensor.element)) return stored;
  const bool is_raised = stored.dtype() == DType::uint4 && tensor.element == Element::int4;
  return ops::retag(ops::cast(stored, DType::int8) - (is_raised ? 8 : 0), tensor.quant);
}

Value Coded::reals() const { return ops::dequantize_axis(codes, scales, zero_points); }

Coded coded_value(Value stored, const TensorSpec& tensor, const Subgraph& subgraph) {
  stored = ops::retag(stored, {});
  Coded coded = tensor.blocks ? by_blocks(stored, tensor, subgraph) : by_channels(stored, tensor);
  if (stored.dtype() == DType::uint4 && tensor.element == Element::int4) {
    coded.zero_points = coded.zero_points ? coded.zero_points + 8
                                          : ops::full(stored.graph(), {DType::int32, coded.scales.dims()}, 8);
  }
  return coded;
}

}  // namespace sprat::tflite

#include "import/tflite/operators.h"

#include <algorithm>
#include <cmath>

namespace sprat::tflite {

const TensorSpec& NodeView::spec(size_t i) const {
  require(has(i), "input {} is missing", i);
  return frame.subgraph.tensors[operation.inputs[i]];
}

Value NodeView::stored(size_t i) const {
  require(has(i), "input {} is missing", i);
  return inputs[i];
}

std::vector<Value> NodeView::all() const {
  std::vector<Value> values;
  for (size_t i = 0; i < inputs.size(); ++i) values.push_back((*this)[i]);
  return values;
}

bool NodeView::is_coded(size_t i) const {
  const TensorSpec& tensor = spec(i);
  return bit_width(tensor.dtype()) <= 16 && (tensor.quant || tensor.blocks || tensor.scales.size() > 1);
}

Value NodeView::real(size_t i) const {
  if (stored(i).quant()) return ops::dequantize(stored(i));
  return is_coded(i) ? coded(i).reals() : (*this)[i];
}

std::vector<Dim> NodeView::sizes(size_t i) const {
  constexpr int64_t most = 1 << 16;
  const Value x = (*this)[i];
  require(!is_float(x.dtype()) && x.elements() <= most,
          "input {} must be a short list of integers, not {} of shape {}", i, x.dtype(), x.dims());
  return ops::read_sizes(ops::retag(x, {}));
}

Dim NodeView::size(size_t i) const {
  require(stored(i).elements() == 1, "input {} must be one number, but has shape {}", i, stored(i).dims());
  return sizes(i)[0];
}

const TensorSpec& NodeView::result(size_t i) const {
  static const TensorSpec none;
  return i < operation.outputs.size() ? frame.subgraph.tensors[operation.outputs[i]] : none;
}

Bounds NodeView::activation(int field) const {
  constexpr Bounds clamps[] = {{}, {.min = 0}, {-1, 1}, {0, 6}};
  const int kind = options.byte(field);
  if (kind >= std::ssize(clamps)) fail(Code::unsupported, "fused activation {} is not supported", kind);
  return follows_micro() ? in_steps(clamps[kind]) : clamps[kind];
}

Bounds NodeView::in_steps(const Bounds& bounds) const {
  const float scale = carried_quant(result()).scale;
  if (scale == 0) return bounds;
  return {double{std::round(bounds.min.f32() / scale)} * scale,
          double{std::round(bounds.max.f32() / scale)} * scale};
}

const Operator* find_operator(const Operation& operation) {
  static const auto known = [] {
    std::map<std::pair<bool, std::string_view>, const Operator*> all;
    for (const auto table :
         {control_operators, elementwise_operators, image_operators, indexing_operators, layer_operators,
          recurrent_operators, reduction_operators, shape_operators, signal_operators}) {
      for (const Operator& each : table()) {
        const bool is_custom = each.name.starts_with(':');
        all[{is_custom, each.name.substr(is_custom ? 1 : 0)}] = &each;
      }
    }
    return all;
  }();
  const auto found = known.find({operation.is_custom, operation.name});
  return found == known.end() ? nullptr : found->second;
}

int64_t checked_axis(Dim axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a tensor of {} dimensions", axis, rank);
  return axis.pinned() + (axis < 0 ? rank : 0);
}

Shape axes_of(const NodeView& node, size_t i, int rank) {
  bool named[Shape::max_rank] = {};
  for (const Dim axis : rank == 0 ? std::vector<Dim>() : node.sizes(i))
    named[checked_axis(axis, rank)] = true;
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (named[axis]) axes.push_back(axis);
  }
  return axes;
}

Value stacked(std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = with_new_axis(part, axis);
  return ops::concat(parts, axis);
}

Value complex_part(Value x, int part) {
  require(x.rank() > 0 && x.dims().back() == 2, "shape {} holds no complex numbers", x.dims());
  return without_axis(ops::slice_axis(x, x.rank() - 1, part, 1), x.rank() - 1);
}

Window padded_window(Window window, int padding, Dim extent) {
  // Checks the window's fields, on an input that it is sure to fit.
  window_positions(window, max_elements);
  require(padding <= 1, "padding {} is unknown", padding);
  if (padding == 1) return window;
  const Dim covered = (ceil_div(extent, window.stride) - 1) * window.stride + window.span();
  const int64_t total = std::max<Dim>(covered - extent, 0).pinned();
  window.pad_before = total / 2;
  window.pad_after = total - total / 2;
  return window;
}

Value require_rank(Value x, int rank) {
  require(x.rank() == rank, "it needs {} dimensions, and gets shape {}", rank, x.dims());
  return x;
}

}  // namespace sprat::tflite

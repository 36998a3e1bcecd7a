#include "ops/layout.h"

#include "base/checked.h"
#include "ops/elements.h"

namespace sprat {
namespace {

// Where a box of elements lies in a tensor.
struct Place {
  void* data;
  int64_t offset;
  Shape strides;
};

template <class T>
void copy_box_of(const Shape& shape, const Place& from, const Place& to) {
  for (Runs runs(shape, {from.strides, to.strides}); runs.next();) {
    const T* source = static_cast<const T*>(from.data) + from.offset + runs.offset(0);
    T* target = static_cast<T*>(to.data) + to.offset + runs.offset(1);
    const int64_t size = runs.size();
    const int64_t source_stride = runs.stride(0);
    const int64_t target_stride = runs.stride(1);
    if (source_stride == 1 && target_stride == 1) {
      std::memcpy(target, source, static_cast<size_t>(size) * sizeof(T));
      continue;
    }
    for (int64_t i = 0; i < size; ++i) {
      std::memcpy(target + i * target_stride, source + i * source_stride, sizeof(T));
    }
  }
}

Status copy_box(DType dtype, const Shape& shape, const Place& from, const Place& to) {
  if (shape.elements() == 0) return Status::ok;
  const size_t size = byte_size(dtype);
  if (size == 1) copy_box_of<uint8_t>(shape, from, to);
  if (size == 2) copy_box_of<uint16_t>(shape, from, to);
  if (size == 4) copy_box_of<uint32_t>(shape, from, to);
  if (size == 8) copy_box_of<uint64_t>(shape, from, to);
  return Status::ok;
}

// The whole of a tensor, or the box that begins at `starts`.
Place place_in(const TensorView& tensor, const Shape& starts = {}) {
  Place place{tensor.data, 0, dense_strides(tensor.shape)};
  for (int axis = 0; axis < starts.rank(); ++axis) place.offset += starts[axis] * place.strides[axis];
  return place;
}

Status fill_from(const Call& call, const Place& from) {
  return copy_box(call.out.dtype, call.out.shape, from, place_in(call.out));
}

Status run_transpose(const Call& call) {
  const Shape strides = permuted(dense_strides(call.in[0].shape), call.attrs<TransposeAttrs>().order);
  return fill_from(call, {call.in[0].data, 0, strides});
}

Status run_slice(const Call& call) {
  return fill_from(call, place_in(call.in[0], call.attrs<SliceAttrs>().starts));
}

Status run_strided(const Call& call) {
  const auto& attrs = call.attrs<StridedAttrs>();
  return fill_from(call, {call.in[0].data, attrs.offset, attrs.strides});
}

Status run_concat(const Call& call) {
  const int64_t axis = call.attrs<ConcatAttrs>().axis;
  Place to = place_in(call.out);
  for (const TensorView& part : call.in) {
    copy_box(part.dtype, part.shape, place_in(part), to);
    to.offset += part.shape[axis] * to.strides[axis];
  }
  return Status::ok;
}

Status run_pad(const Call& call) {
  PadAttrs attrs = call.attrs<PadAttrs>();
  fill_from(call, {&attrs.element, 0, filled_shape(call.out.shape.rank(), 0)});
  return copy_box(call.out.dtype, call.in[0].shape, place_in(call.in[0]), place_in(call.out, attrs.before));
}

std::string list(const Shape& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ",", number);
  return text;
}

// The bytes of one element that stands for `value`.
int64_t element_for(const TensorType& type, Scalar value) {
  if (type.quant) {
    value = to_code(static_cast<float>(value.real()) * (1.0F / type.quant.scale), type.quant.zero_point,
                    code_range(type.dtype));
  }
  alignas(int64_t) std::byte bytes[sizeof(int64_t)] = {};
  value.store({type, bytes});
  return std::bit_cast<int64_t>(bytes);
}

}  // namespace

Shape filled_shape(int rank, int64_t value) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(value);
  return shape;
}

Shape with_dim(Shape shape, int64_t axis, int64_t dim) {
  shape[axis] = dim;
  return shape;
}

Shape permuted(const Shape& shape, const Shape& order) {
  Shape result = order;
  for (int64_t& entry : result) entry = shape[entry];
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.product(axis + 1, shape.rank());
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  const Shape& shorter = a_is_longer ? b : a;
  Shape result = a_is_longer ? a : b;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = result[axis + result.rank() - shorter.rank()];
    require(dim == shorter[axis] || dim == 1 || shorter[axis] == 1, "shapes {} and {} do not broadcast", a,
            b);
    if (dim == 1) dim = shorter[axis];
  }
  return result;
}

Shape identity_order(int rank) {
  Shape order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

bool keeps_element_order(const Shape& shape, const Shape& order) {
  int64_t previous = -1;
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

namespace ops {

constinit const Op view_op{.name = "view"};
constinit const Op transpose_op{
    .name = "transpose", .reference = run_transpose, .describe = [](const Node& node) {
      return "order " + list(node.attrs<TransposeAttrs>().order);
    }};
constinit const Op slice_op{.name = "slice", .reference = run_slice, .describe = [](const Node& node) {
                              return "from " + list(node.attrs<SliceAttrs>().starts);
                            }};
constinit const Op strided_op{.name = "strided", .reference = run_strided, .describe = [](const Node& node) {
                                const auto& attrs = node.attrs<StridedAttrs>();
                                return fmt::format("offset {} strides {}", attrs.offset, list(attrs.strides));
                              }};
constinit const Op concat_op{.name = "concat", .reference = run_concat, .describe = [](const Node& node) {
                               return fmt::format("axis {}", node.attrs<ConcatAttrs>().axis);
                             }};
constinit const Op pad_op{.name = "pad", .reference = run_pad, .describe = [](const Node& node) {
                            return "before " + list(node.attrs<PadAttrs>().before);
                          }};

Value view(Value x, const TensorType& type) {
  if (type == x.type()) return x;
  require(checked_elements(type.shape) * bit_width(type.dtype) == x.type().elements() * bit_width(x.dtype()),
          "a {} tensor of shape {} cannot be seen as {} of shape {}", x.dtype(), x.shape(), type.dtype,
          type.shape);
  require(bit_width(type.dtype) <= bit_width(x.dtype()), "{} elements cannot be seen as wider {} ones",
          x.dtype(), type.dtype);
  if (x.is(view_op)) return view(x.input(0), type);
  return x.graph().add(view_op, {x}, type);
}

Value reshape(Value x, const Shape& shape) { return view(x, x.type().with_shape(shape)); }

Value retag(Value x, const Quant& quant) { return view(x, {x.dtype(), x.shape(), quant}); }

Value with_rank(Value x, int rank) {
  Shape shape = filled_shape(rank - x.rank(), 1);
  for (const int64_t dim : x.shape()) shape.push_back(dim);
  return reshape(x, shape);
}

Value transpose(Value x, const Shape& order) {
  require(std::ranges::is_permutation(order, identity_order(x.rank())),
          "[{}] is not an order of the axes of {}", list(order), x.shape());
  const Shape shape = permuted(x.shape(), order);
  if (keeps_element_order(x.shape(), order)) return reshape(x, shape);
  require_whole_bytes("transpose", x);
  return x.graph().add(transpose_op, {x}, x.type().with_shape(shape), TransposeAttrs{order});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  require_axis("transpose", x, from);
  require_axis("transpose", x, to);
  Shape order = identity_order(x.rank());
  for (int64_t axis = from; axis < to; ++axis) std::swap(order[axis], order[axis + 1]);
  for (int64_t axis = from; axis > to; --axis) std::swap(order[axis], order[axis - 1]);
  return transpose(x, order);
}

Value slice(Value x, const Shape& starts, const Shape& sizes) {
  bool inside = starts.rank() == x.rank() && sizes.rank() == x.rank();
  for (int axis = 0; inside && axis < x.rank(); ++axis) {
    inside = starts[axis] >= 0 && sizes[axis] >= 0 && starts[axis] <= x.shape()[axis] - sizes[axis];
  }
  require(inside, "a slice of shape {} from [{}] lies outside shape {}", sizes, list(starts), x.shape());
  if (sizes == x.shape()) return x;
  require_whole_bytes("slice", x);
  return x.graph().add(slice_op, {x}, x.type().with_shape(sizes), SliceAttrs{starts});
}

Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  require_axis("slice", x, axis);
  const Shape sizes = with_dim(x.shape(), axis, count);
  if (step == 1 || count <= 1) {
    return slice(x, with_dim(filled_shape(x.rank(), 0), axis, count == 0 ? 0 : start), sizes);
  }
  const int64_t last = checked_add(start, checked_mul(count - 1, step));
  require(std::min(start, last) >= 0 && std::max(start, last) < x.shape()[axis],
          "a slice from {} to {} lies outside axis {} of shape {}", start, last, axis, x.shape());
  const Shape strides = dense_strides(x.shape());
  return strided(x, sizes, with_dim(strides, axis, strides[axis] * step), start * strides[axis]);
}

Value strided(Value x, const Shape& shape, const Shape& strides, int64_t offset) {
  require(strides.rank() == shape.rank(), "shape {} cannot have the strides [{}]", shape, list(strides));
  require_whole_bytes("strided", x);
  const TensorType type = x.type().with_shape(shape);
  if (checked_elements(shape) == 0) return x.graph().constant(type, {});
  StridedAttrs attrs{offset, strides};
  int64_t lowest = offset;
  int64_t highest = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) attrs.strides[axis] = 0;
    int64_t& end = strides[axis] < 0 ? lowest : highest;
    end = checked_add(end, checked_mul(shape[axis] - 1, strides[axis]));
  }
  require(lowest >= 0 && highest < x.type().elements(),
          "shape {} with strides [{}] and offset {} lies outside shape {}", shape, list(strides), offset,
          x.shape());
  if (shape.elements() == x.type().elements() && attrs.strides == broadcast_strides(shape)) {
    return reshape(x, shape);
  }
  return x.graph().add(strided_op, {x}, type, attrs);
}

Value broadcast_to(Value x, const Shape& shape) {
  require(broadcast_shapes(x.shape(), shape) == shape, "shape {} does not broadcast to {}", x.shape(), shape);
  if (shape == x.shape()) return x;
  return strided(x, shape, broadcast_strides(with_rank(x, shape.rank()).shape()));
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  require(!parts.empty(), "concat needs at least one tensor");
  const Value first = parts[0];
  require_axis("concat", first, axis);
  std::vector<Value> kept;
  int64_t total = 0;
  for (const Value part : parts) {
    require_same_dtype("concat", first, part);
    require(part.quant() == first.quant(), "concat needs tensors of one scale and zero point");
    require(with_dim(part.shape(), axis, 0) == with_dim(first.shape(), axis, 0),
            "shapes {} and {} cannot be joined along axis {}", first.shape(), part.shape(), axis);
    total += part.shape()[axis];
    if (part.shape()[axis] > 0) kept.push_back(part);
  }
  if (kept.size() <= 1) return kept.empty() ? first : kept[0];
  if (kept.size() > max_node_inputs) {
    std::vector<Value> groups;
    for (auto from = kept.begin(); from != kept.end();) {
      const auto to = from + std::min<ptrdiff_t>(max_node_inputs, kept.end() - from);
      groups.push_back(concat({from, to}, axis));
      from = to;
    }
    return concat(groups, axis);
  }
  const TensorType type = first.type().with_shape(with_dim(first.shape(), axis, total));
  return first.graph().add(concat_op, std::move(kept), type, ConcatAttrs{axis});
}

Value pad(Value x, const Shape& before, const Shape& after, Scalar value) {
  require(before.rank() == x.rank() && after.rank() == x.rank(),
          "shape {} needs {} amounts of padding a side", x.shape(), x.rank());
  PadAttrs attrs{before, element_for(x.type(), value)};
  Shape shape = x.shape();
  Shape starts = shape;
  Shape kept = shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t dim = x.shape()[axis];
    shape[axis] = checked_add(checked_add(dim, before[axis]), after[axis]);
    require(shape[axis] >= 0, "padding of {} and {} cuts more than axis {} of shape {} has", before[axis],
            after[axis], axis, x.shape());
    starts[axis] = -std::clamp<int64_t>(before[axis], -dim, 0);
    kept[axis] = std::max<int64_t>(dim - starts[axis] + std::clamp<int64_t>(after[axis], -dim, 0), 0);
    attrs.before[axis] = std::clamp<int64_t>(before[axis], 0, shape[axis]);
  }
  const Value inner = slice(x, starts, kept);
  if (shape == kept) return inner;
  require_whole_bytes("pad", x);
  return x.graph().add(pad_op, {inner}, x.type().with_shape(shape), attrs);
}

}  // namespace ops
}  // namespace sprat

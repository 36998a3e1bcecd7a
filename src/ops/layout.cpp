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

std::string list(const Dims& numbers) {
  std::string text;
  for (const Dim number : numbers) text += fmt::format("{}{}", text.empty() ? "" : ",", number);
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

// Attribute words, laid out as a Shape is: the rank, and then every place.
constexpr size_t shape_words = sizeof(Shape) / sizeof(int64_t);

void append_words(std::vector<Dim>& words, const Dims& dims) {
  words.emplace_back(dims.rank());
  for (int axis = 0; axis < Shape::max_rank; ++axis) words.push_back(axis < dims.rank() ? dims[axis] : 0);
}

Dims dims_at(Value node, size_t first) {
  Dims dims;
  for (int axis = 0; axis < node.rank(); ++axis) dims.push_back(node->word(first + 1 + axis));
  return dims;
}

template <class Sizes>
Sizes permuted_sizes(const Sizes& sizes, const Shape& order) {
  Sizes result;
  for (const int64_t axis : order) result.push_back(sizes[axis]);
  return result;
}

template <class Sizes>
Sizes strides_within(const Sizes& shape) {
  Sizes strides = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    strides[axis] = axis + 1 == shape.rank() ? 1 : strides[axis + 1] * shape[axis + 1];
  return strides;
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

Dims with_dim(Dims shape, int64_t axis, Dim dim) {
  shape[axis] = dim;
  return shape;
}

Shape permuted(const Shape& shape, const Shape& order) { return permuted_sizes(shape, order); }
Dims permuted(const Dims& shape, const Shape& order) { return permuted_sizes(shape, order); }
Shape dense_strides(const Shape& shape) { return strides_within(shape); }
Dims dense_strides(const Dims& shape) { return strides_within(shape); }

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  const Dims& shorter = a_is_longer ? b : a;
  Dims result = a_is_longer ? a : b;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Dim& dim = result[axis + result.rank() - shorter.rank()];
    if (surely_equal(shorter[axis], 1)) continue;
    if (surely_equal(dim, 1)) dim = shorter[axis];
    require(dim == shorter[axis], "shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) { return broadcast_shapes(Dims(a), Dims(b)).pinned(); }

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

bool keeps_element_order(const Dims& shape, const Shape& order) {
  int64_t previous = -1;
  for (const int64_t axis : order) {
    if (surely_equal(shape[axis], 1)) continue;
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

Value view(Value x, const OpenType& type) {
  if (type.dtype == x.dtype() && type.quant == x.quant() && surely_equal(type.shape, x.dims())) return x;
  checked_elements(type.shape.hint());
  require(type.shape.elements() * bit_width(type.dtype) == x.elements() * bit_width(x.dtype()),
          "a {} tensor of shape {} cannot be seen as {} of shape {}", x.dtype(), x.dims(), type.dtype,
          type.shape);
  require(bit_width(type.dtype) <= bit_width(x.dtype()), "{} elements cannot be seen as wider {} ones",
          x.dtype(), type.dtype);
  if (x.is(view_op)) return view(x.input(0), type);
  return x.graph().add(view_op, {x}, type);
}

Value reshape(Value x, const Dims& shape) { return view(x, x.open_type().with_shape(shape)); }

Value retag(Value x, const Quant& quant) { return view(x, {x.dtype(), x.dims(), quant}); }

Value with_rank(Value x, int rank) {
  Dims shape = filled_shape(rank - x.rank(), 1);
  for (const Dim dim : x.dims()) shape.push_back(dim);
  return reshape(x, shape);
}

Value transpose(Value x, const Shape& order) {
  require(std::ranges::is_permutation(order, identity_order(x.rank())),
          "[{}] is not an order of the axes of {}", list(order), x.dims());
  const Dims shape = permuted(x.dims(), order);
  if (keeps_element_order(x.dims(), order)) return reshape(x, shape);
  require_whole_bytes("transpose", x);
  return x.graph().add(transpose_op, {x}, x.open_type().with_shape(shape), TransposeAttrs{order});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  require_axis("transpose", x, from);
  require_axis("transpose", x, to);
  Shape order = identity_order(x.rank());
  for (int64_t axis = from; axis < to; ++axis) std::swap(order[axis], order[axis + 1]);
  for (int64_t axis = from; axis > to; --axis) std::swap(order[axis], order[axis - 1]);
  return transpose(x, order);
}

Value slice(Value x, const Dims& starts, const Dims& sizes) {
  bool inside = starts.rank() == x.rank() && sizes.rank() == x.rank();
  for (int axis = 0; inside && axis < x.rank(); ++axis) {
    inside = starts[axis] >= 0 && sizes[axis] >= 0 && starts[axis] <= x.dims()[axis] - sizes[axis];
  }
  require(inside, "a slice of shape {} from [{}] lies outside shape {}", sizes, list(starts), x.dims());
  if (surely_equal(sizes, x.dims())) return x;
  require_whole_bytes("slice", x);
  std::vector<Dim> words;
  append_words(words, starts);
  return x.graph().add_open(slice_op, {x}, x.open_type().with_shape(sizes), std::move(words));
}

Value slice_axis(Value x, int64_t axis, Dim start, Dim count, int64_t step) {
  require_axis("slice", x, axis);
  const Dims sizes = with_dim(x.dims(), axis, count);
  if (step == 1 || count <= 1) {
    return slice(x, with_dim(Dims(filled_shape(x.rank(), 0)), axis, surely_equal(count, 0) ? 0 : start),
                 sizes);
  }
  const Dim last = start + (count - 1) * step;
  require(std::min(start, last) >= 0 && std::max(start, last) < x.dims()[axis],
          "a slice from {} to {} lies outside axis {} of shape {}", start, last, axis, x.dims());
  const Dims strides = dense_strides(x.dims());
  return strided(x, sizes, with_dim(strides, axis, strides[axis] * step), start * strides[axis]);
}

Value strided(Value x, const Dims& shape, const Dims& strides, Dim offset) {
  require(strides.rank() == shape.rank(), "shape {} cannot have the strides [{}]", shape, list(strides));
  require_whole_bytes("strided", x);
  const OpenType type = x.open_type().with_shape(shape);
  if (checked_elements(shape.hint()) == 0) {
    const Value nothing = x.graph().constant({x.dtype(), {0}, x.quant()}, {});
    return reshape(nothing, shape);
  }
  Dims steps = strides;
  Dim lowest = offset;
  Dim highest = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!shape[axis].is_count() && shape[axis] <= 1) steps[axis] = 0;
    (strides[axis] < 0 ? lowest : highest) += (shape[axis] - 1) * strides[axis];
  }
  require(lowest >= 0 && highest < x.elements(),
          "shape {} with strides [{}] and offset {} lies outside shape {}", shape, list(strides), offset,
          x.dims());
  if (surely_equal(steps, broadcast_strides(shape)) && surely_equal(shape.elements(), x.elements()))
    return reshape(x, shape);
  std::vector<Dim> words = {offset};
  append_words(words, steps);
  return x.graph().add_open(strided_op, {x}, type, std::move(words));
}

Value broadcast_to(Value x, const Dims& shape) {
  require(broadcast_shapes(x.dims(), shape) == shape, "shape {} does not broadcast to {}", x.dims(), shape);
  if (surely_equal(shape, x.dims())) return x;
  return strided(x, shape, broadcast_strides(with_rank(x, shape.rank()).dims()));
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  require(!parts.empty(), "concat needs at least one tensor");
  const Value first = parts[0];
  require_axis("concat", first, axis);
  std::vector<Value> kept;
  Dim total = 0;
  for (const Value part : parts) {
    require_same_dtype("concat", first, part);
    require(part.quant() == first.quant(), "concat needs tensors of one scale and zero point");
    require(with_dim(part.dims(), axis, 0) == with_dim(first.dims(), axis, 0),
            "shapes {} and {} cannot be joined along axis {}", first.dims(), part.dims(), axis);
    total += part.dims()[axis];
    if (!surely_equal(part.dims()[axis], 0)) kept.push_back(part);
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
  const OpenType type = first.open_type().with_shape(with_dim(first.dims(), axis, total));
  return first.graph().add(concat_op, std::move(kept), type, ConcatAttrs{axis});
}

Value pad(Value x, const Dims& before, const Dims& after, Scalar value) {
  require(before.rank() == x.rank() && after.rank() == x.rank(),
          "shape {} needs {} amounts of padding a side", x.dims(), x.rank());
  Padding padding = {before, element_for({x.dtype(), {}, x.quant()}, value)};
  Dims shape = x.dims();
  Dims starts = shape;
  Dims kept = shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim dim = x.dims()[axis];
    shape[axis] = dim + before[axis] + after[axis];
    require(shape[axis] >= 0, "padding of {} and {} cuts more than axis {} of shape {} has", before[axis],
            after[axis], axis, x.dims());
    // These two are all the guards that plain padding needs, so a count may fill its result.
    starts[axis] = 0;
    if (before[axis] >= 0 && after[axis] >= 0) continue;
    starts[axis] = -std::clamp<Dim>(before[axis], -dim, 0);
    kept[axis] = std::max<Dim>(dim - starts[axis] + std::clamp<Dim>(after[axis], -dim, 0), 0);
    padding.before[axis] = std::clamp<Dim>(before[axis], 0, shape[axis]);
  }
  const Value inner = slice(x, starts, kept);
  if (!before.is_open() && !after.is_open() && surely_equal(shape, kept)) return inner;
  require_whole_bytes("pad", x);
  return padded(inner, x.open_type().with_shape(shape), padding);
}

Dims starts_of(Value slice) { return dims_at(slice, 0); }
Strides strides_of(Value strided) { return {strided->word(0), dims_at(strided, 1)}; }
Padding padding_of(Value pad) { return {dims_at(pad, 0), pad->attributes[shape_words]}; }

Value padded(Value x, const OpenType& type, const Padding& padding) {
  std::vector<Dim> words;
  append_words(words, padding.before);
  words.emplace_back(padding.element);
  return x.graph().add_open(pad_op, {x}, type, std::move(words));
}

}  // namespace ops
}  // namespace sprat

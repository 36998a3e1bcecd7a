#include "ops/index.h"

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/layout.h"

namespace sprat {
namespace {

void copy_elements(const TensorView& from, int64_t source, const TensorView& to, int64_t target,
                   int64_t count) {
  if (count == 0) return;
  std::memcpy(to.as<std::byte>() + byte_size(to.dtype, target),
              from.as<std::byte>() + byte_size(to.dtype, source), byte_size(to.dtype, count));
}

template <class T>
T combined(Binary reduction, T old, T update) {
  if (reduction == Binary::add) return plus(old, update);
  if (reduction == Binary::multiply) return times(old, update);
  return is_nan(update) || (reduction == Binary::minimum ? update < old : update > old) ? update : old;
}

// Moves `count` elements between x's position `indexed` and the other tensor's position `dense`.
void transfer(const Call& call, int64_t indexed, int64_t dense, int64_t count) {
  if (call.in.size() == 2) return copy_elements(call.in[0], indexed, call.out, dense, count);
  if (call.attrs<IndexAttrs>().accumulate == 0)
    return copy_elements(call.in[2], dense, call.out, indexed, count);
  with_wide_type(call.out.dtype, [&]<class T>(T) {
    const Binary reduction = call.attrs<IndexAttrs>().reduction;
    T updates[block_size];
    for (int64_t done = 0; done < count; done += block_size) {
      const int64_t size = std::min(block_size, count - done);
      load(call.in[2], dense + done, 1, size, updates);
      map_elements<T>(call.out, call.out, indexed + done, size,
                      [&](int64_t i, T old) { return combined(reduction, old, updates[i]); });
    }
  });
}

// Negative if it is out of range.
int64_t index_at(const Call& call, int64_t position) {
  const auto& attrs = call.attrs<IndexAttrs>();
  const int64_t extent = call.in[0].shape[attrs.axis];
  const auto index = load_one<int64_t>(call.in[1], position);
  if (index >= extent) return -1;
  return index < 0 && attrs.wrap_negative != 0 ? index + extent : index;
}

Status transfer_slices(const Call& call) {
  const Shape& x = call.in[0].shape;
  const int64_t axis = call.attrs<IndexAttrs>().axis;
  const int64_t outer = x.product(0, axis);
  const int64_t inner = x.product(axis + 1, x.rank());
  const int64_t count = call.in[1].elements();
  for (int64_t block = 0; block < outer; ++block) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = index_at(call, i);
      if (index < 0) return Status::index_out_of_range;
      transfer(call, (block * x[axis] + index) * inner, (block * count + i) * inner, inner);
    }
  }
  return Status::ok;
}

Status transfer_elements(const Call& call) {
  if (call.in[1].elements() == 0) return Status::ok;
  const int64_t axis = call.attrs<IndexAttrs>().axis;
  const Shape strides = dense_strides(call.in[0].shape);
  for (Runs runs(call.in[1].shape, {with_dim(strides, axis, 0)}, 1); runs.next();) {
    const int64_t index = index_at(call, runs.position());
    if (index < 0) return Status::index_out_of_range;
    transfer(call, runs.offset(0) + index * strides[axis], runs.position(), 1);
  }
  return Status::ok;
}

template <Status (*Transfer)(const Call&)>
Status copy_then(const Call& call) {
  copy_elements(call.in[0], 0, call.out, 0, call.out.elements());
  return Transfer(call);
}

std::string describe_index(const Node& node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  if (attrs.accumulate == 0) return fmt::format("axis {}", attrs.axis);
  return fmt::format("axis {} by {}", attrs.axis, name_of(attrs.reduction));
}

void require_indices(const char* what, Value x, Value indices, int64_t axis) {
  require_axis(what, x, axis);
  require_whole_bytes(what, x);
  require(indices.dtype() == DType::int32 || indices.dtype() == DType::int64,
          "{} needs int32 or int64 indices, not {}", what, indices.dtype());
}

Dims shape_of_slices(const char* what, Value x, Value indices, int64_t axis) {
  require_indices(what, x, indices, axis);
  require(x.rank() + indices.rank() - 1 <= Shape::max_rank, "{} of shape {} by indices {} has too many axes",
          what, x.dims(), indices.dims());
  Dims shape(std::span(x.dims().begin(), x.dims().begin() + axis));
  for (const Dim dim : indices.dims()) shape.push_back(dim);
  for (int64_t rest = axis + 1; rest < x.rank(); ++rest) shape.push_back(x.dims()[rest]);
  return shape;
}

void require_element_indices(const char* what, Value x, Value indices, int64_t axis) {
  require_indices(what, x, indices, axis);
  bool fits = indices.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.dims()[other] <= x.dims()[other];
  }
  require(fits, "{}: indices {} along axis {} do not fit shape {}", what, indices.dims(), axis, x.dims());
}

// Indices by element are often one list along the axis, broadcast over all of x's other axes. Gives that
// list, which moves whole slices, or none.
Value broadcast_list(Value x, Value indices, int64_t axis) {
  if (!indices.is(ops::strided_op)) return {};
  const auto [offset, strides] = ops::strides_of(indices);
  const Dim count = indices.dims()[axis];
  const bool is_list = surely_equal(offset, 0) && surely_equal(indices.input(0).elements(), count) &&
                       surely_equal(strides, with_dim(filled_shape(x.rank(), 0), axis, 1)) &&
                       surely_equal(with_dim(indices.dims(), axis, 0), with_dim(x.dims(), axis, 0));
  return is_list ? ops::reshape(indices.input(0), {count}) : Value();
}

}  // namespace

namespace ops {

constinit const Op gather_op{.name = "gather", .reference = transfer_slices, .describe = describe_index};
constinit const Op gather_elements_op{
    .name = "gather_elements", .reference = transfer_elements, .describe = describe_index};
constinit const Op scatter_op{
    .name = "scatter", .reference = copy_then<transfer_slices>, .describe = describe_index};
constinit const Op scatter_elements_op{
    .name = "scatter_elements", .reference = copy_then<transfer_elements>, .describe = describe_index};

Value gather(Value x, Value indices, const IndexAttrs& attrs) {
  const Dims shape = shape_of_slices("gather", x, indices, attrs.axis);
  return x.graph().add(gather_op, {x, indices}, x.open_type().with_shape(shape), attrs);
}

Value scatter(Value x, Value indices, Value updates, const IndexAttrs& attrs) {
  const Dims shape = shape_of_slices("scatter", x, indices, attrs.axis);
  require_same_dtype("scatter", x, updates);
  require(updates.dims() == shape, "scatter needs updates of shape {}, not {}", shape, updates.dims());
  return x.graph().add(scatter_op, {x, indices, updates}, x.open_type(), attrs);
}

Value gather_elements(Value x, Value indices, const IndexAttrs& attrs) {
  require_element_indices("gather", x, indices, attrs.axis);
  if (const Value list = broadcast_list(x, indices, attrs.axis)) return gather(x, list, attrs);
  if (x.rank() == 1) return gather(x, indices, attrs);
  return x.graph().add(gather_elements_op, {x, indices}, x.open_type().with_shape(indices.dims()), attrs);
}

Value scatter_elements(Value x, Value indices, Value updates, const IndexAttrs& attrs) {
  require_element_indices("scatter", x, indices, attrs.axis);
  require_same_dtype("scatter", x, updates);
  const Value used = slice(updates, filled_shape(x.rank(), 0), indices.dims());
  if (const Value list = broadcast_list(x, indices, attrs.axis)) return scatter(x, list, used, attrs);
  return x.graph().add(scatter_elements_op, {x, indices, used}, x.open_type(), attrs);
}

}  // namespace ops
}  // namespace sprat

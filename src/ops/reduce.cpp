#include "ops/reduce.h"

#include "base/failure.h"
#include "ops/codes.h"
#include "ops/elements.h"
#include "ops/layout.h"

namespace sprat {
namespace {

// `count` elements of a tensor, a stride apart.
struct Line {
  int64_t first;
  int64_t stride;
  int64_t count;
};

// Calls `visit(number, line)` for each line along the axes from `first` to `last`.
template <class Visit>
void for_each_line(const Shape& shape, int64_t first, int64_t last, const Visit& visit) {
  const int64_t outer = shape.product(0, first);
  const int64_t count = shape.product(first, last);
  const int64_t inner = shape.product(last, shape.rank());
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t j = 0; j < inner; ++j) visit(i * inner + j, Line{i * count * inner + j, inner, count});
  }
}

// NaN comes before everything if `descending`, else after.
template <class T>
bool sorts_before(T a, T b, bool descending) {
  if (descending) std::swap(a, b);
  return a < b || (is_nan(b) && !is_nan(a));
}

template <class T>
void store_extreme(const Call& call, int64_t result, const Line& line) {
  const Reduce kind = call.attrs<ReduceAttrs>().kind;
  const bool largest = kind == Reduce::max || kind == Reduce::argmax;
  T best = 0;
  int64_t place = 0;
  for_each_element<T>(call.in[0], line.first, line.stride, line.count, [&](int64_t i, T x) {
    if (i > 0 && (is_nan(best) || (largest ? x <= best : x >= best))) return;
    best = x;
    place = i;
  });
  if (kind >= Reduce::argmin) return store_one(call.out, result, place);
  // Only booleans come here with nothing to compare: "all" holds and "any" does not.
  store_one<T>(call.out, result, line.count == 0 && !largest ? 1 : best);
}

template <class T>
void store_total(const Call& call, int64_t result, const Line& line) {
  const Reduce kind = call.attrs<ReduceAttrs>().kind;
  T total = kind == Reduce::prod ? 1 : 0;
  for_each_element<T>(call.in[0], line.first, line.stride, line.count,
                      [&](int64_t, T x) { total = kind == Reduce::prod ? times(total, x) : plus(total, x); });
  if (kind != Reduce::mean) return store_one(call.out, result, total);
  if (!call.out.quant) return store_one(call.out, result, total / static_cast<T>(line.count));
  const MeanParams mean = quantized_mean_params(call.in[0], call.out.quant, line.count);
  const int64_t shift = unsigned_offset(call.out.dtype);
  const auto sum = static_cast<float>(static_cast<int64_t>(total) - shift * line.count);
  store_one(call.out, result, to_code(sum * mean.scale + mean.offset, shift, code_range(call.out.dtype)));
}

Status run_reduce(const Call& call) {
  const auto& attrs = call.attrs<ReduceAttrs>();
  with_wide_type(call.in[0].dtype, [&]<class T>(T) {
    const auto reduce = attrs.kind >= Reduce::min ? store_extreme<T> : store_total<T>;
    for_each_line(call.in[0].shape, attrs.first, attrs.last,
                  [&](int64_t result, const Line& line) { reduce(call, result, line); });
  });
  return Status::ok;
}

Status run_cumsum(const Call& call) {
  const int64_t axis = call.attrs<AxisAttrs>().axis;
  with_wide_type(call.out.dtype, [&]<class T>(T) {
    for_each_line(call.out.shape, axis, axis + 1, [&](int64_t, const Line& line) {
      T total = 0;
      for_each_element<T>(call.in[0], line.first, line.stride, line.count, [&](int64_t i, T x) {
        total = plus(total, x);
        store_one(call.out, line.first + i * line.stride, total);
      });
    });
  });
  return Status::ok;
}

template <class T>
bool position_sorts_before(const Call& call, int64_t a, int64_t b) {
  const bool descending = call.attrs<ArgsortAttrs>().descending != 0;
  const T x = load_one<T>(call.in[0], a);
  const T y = load_one<T>(call.in[0], b);
  return sorts_before(x, y, descending) || (a < b && !sorts_before(y, x, descending));
}

Status run_argsort(const Call& call) {
  const auto precedes =
      with_wide_type(call.in[0].dtype, []<class T>(T) { return &position_sorts_before<T>; });
  const int64_t width = call.in[0].shape.back();
  const int64_t count = call.out.shape.back();
  const int64_t rows = call.out.elements() / count;
  for (int64_t row = 0; row < rows; ++row) {
    const auto before = [&](int64_t a, int64_t b) {
      return precedes(call, row * width + a, row * width + b);
    };
    // The result is a heap of the best so far, with the worst of them on top.
    int64_t* heap = call.out.as<int64_t>() + row * count;
    for (int64_t i = 0; i < width; ++i) {
      if (i >= count && !before(i, heap[0])) continue;
      if (i >= count) std::pop_heap(heap, heap + count, before);
      const int64_t size = std::min(i + 1, count);
      heap[size - 1] = i;
      std::push_heap(heap, heap + size, before);
    }
    std::sort_heap(heap, heap + count, before);
  }
  return Status::ok;
}

const char* name_of(Reduce kind) {
  constexpr const char* names[] = {"sum", "mean", "prod", "min", "max", "argmin", "argmax"};
  return names[static_cast<size_t>(kind)];
}

std::string describe_reduce(const Node& node) {
  const auto& attrs = node.attrs<ReduceAttrs>();
  return fmt::format("{} over axes {} to {}", name_of(attrs.kind), attrs.first, attrs.last - 1);
}

Value add_reduce(Value x, const ReduceAttrs& attrs, DType dtype, const Quant& quant) {
  const char* name = name_of(attrs.kind);
  require_whole_bytes(name, x);
  require(attrs.first >= 0 && attrs.first <= attrs.last && attrs.last <= x.rank(),
          "{}: shape {} has no axes {} to {}", name, x.dims(), attrs.first, attrs.last);
  Dims shape = x.dims();
  std::fill(shape.begin() + attrs.first, shape.begin() + attrs.last, 1);
  const bool has_identity =
      attrs.kind == Reduce::mean ? is_float(dtype) : attrs.kind < Reduce::min || dtype == DType::boolean;
  require(has_identity || shape.elements() == 0 || x.dims().product(attrs.first, attrs.last) > 0,
          "the {} of no elements, in shape {}, is undefined", name, x.dims());
  return x.graph().add(ops::reduce_op, {x}, {dtype, shape, quant}, attrs);
}

}  // namespace

MeanParams quantized_mean_params(const TensorType& input, const Quant& result, int64_t count) {
  const int32_t shift = unsigned_offset(input.dtype);
  const float scale = (input.quant.scale / result.scale) * (1.0F / static_cast<float>(count));
  const auto zeros = static_cast<float>(count * (input.quant.zero_point - shift));
  return {scale, static_cast<float>(result.zero_point - shift) - zeros * scale};
}

namespace ops {

constinit const Op reduce_op{.name = "reduce", .reference = run_reduce, .describe = describe_reduce};
constinit const Op cumsum_op{.name = "cumsum", .reference = run_cumsum};
constinit const Op argsort_op{.name = "argsort", .reference = run_argsort};

Value reduce(Reduce kind, Value x, int64_t first, int64_t last) {
  const bool selects = kind == Reduce::min || kind == Reduce::max;
  return add_reduce(x, {kind, first, last}, kind >= Reduce::argmin ? DType::int64 : x.dtype(),
                    selects ? x.quant() : Quant{});
}

Value reduce_axes(Reduce kind, Value x, const Shape& axes, bool keep_axes) {
  Shape reduced = filled_shape(x.rank(), 0);
  for (const int64_t axis : axes) {
    require_axis(name_of(kind), x, axis);
    require(reduced[axis]++ == 0, "{} names axis {} twice", name_of(kind), axis);
  }
  Dims shape;
  Shape order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis] == 0) order.push_back(axis);
    if (reduced[axis] == 0 || keep_axes) shape.push_back(reduced[axis] == 0 ? x.dims()[axis] : 1);
  }
  if (axes.rank() == 0) return kind >= Reduce::argmin ? reduce(kind, x, 0, 0) : x;
  const auto [first, last] = std::ranges::minmax(axes);
  if (last - first + 1 == axes.rank()) return reshape(reduce(kind, x, first, last + 1), shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis] != 0) order.push_back(axis);
  }
  return reshape(reduce(kind, transpose(x, order), x.rank() - axes.rank(), x.rank()), shape);
}

Value quantized_mean(Value x, int64_t first, int64_t last, const Quant& result) {
  require(holds_codes(x) && result, "a mean of codes needs 8-bit tensors with scales");
  return add_reduce(x, {Reduce::mean, first, last}, x.dtype(), result);
}

Value cumsum(Value x, int64_t axis) {
  require_axis("cumsum", x, axis);
  require_whole_bytes("cumsum", x);
  return x.graph().add(cumsum_op, {x}, {x.dtype(), x.dims()}, AxisAttrs{axis});
}

Value argsort(Value x, int64_t axis, Dim count, bool descending) {
  require_axis("argsort", x, axis);
  require(count >= 0 && count <= x.dims()[axis], "axis {} of shape {} does not have {} elements", axis,
          x.dims(), count);
  const int last = x.rank() - 1;
  const Value rows = move_axis(x, axis, last);
  const Value sorted = x.graph().add(argsort_op, {rows}, {DType::int64, with_dim(rows.dims(), last, count)},
                                     ArgsortAttrs{descending ? 1 : 0});
  return move_axis(sorted, last, axis);
}

}  // namespace ops
}  // namespace sprat

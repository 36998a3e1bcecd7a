// A call's arguments are those of the operator's schema in PyTorch, with every default filled in.
#include "emit/pte/portable.h"

#include "emit/legalize/legalize.h"
#include "emit/moves.h"
#include "import/lower/compose.h"
#include "ops/sizes.h"

namespace sprat::emit::pte {
namespace {

const char* unary_name(Unary kind) {
  constexpr std::pair<Unary, const char*> names[] = {{Unary::abs, "abs"},
                                                     {Unary::neg, "neg"},
                                                     {Unary::sign, "sign"},
                                                     {Unary::ceil, "ceil"},
                                                     {Unary::floor, "floor"},
                                                     {Unary::round, "round"},
                                                     {Unary::trunc, "trunc"},
                                                     {Unary::is_nan, "isnan"},
                                                     {Unary::is_inf, "isinf"},
                                                     {Unary::logical_not, "logical_not"},
                                                     {Unary::bitwise_not, "bitwise_not"},
                                                     {Unary::sigmoid, "sigmoid"},
                                                     {Unary::tanh, "tanh"},
                                                     {Unary::reciprocal, "reciprocal"},
                                                     {Unary::sqrt, "sqrt"},
                                                     {Unary::rsqrt, "rsqrt"},
                                                     {Unary::exp, "exp"},
                                                     {Unary::expm1, "expm1"},
                                                     {Unary::log, "log"},
                                                     {Unary::log2, "log2"},
                                                     {Unary::log10, "log10"},
                                                     {Unary::log1p, "log1p"},
                                                     {Unary::erf, "erf"},
                                                     {Unary::sin, "sin"},
                                                     {Unary::cos, "cos"},
                                                     {Unary::tan, "tan"},
                                                     {Unary::asin, "asin"},
                                                     {Unary::acos, "acos"},
                                                     {Unary::atan, "atan"},
                                                     {Unary::sinh, "sinh"},
                                                     {Unary::cosh, "cosh"},
                                                     {Unary::asinh, "asinh"},
                                                     {Unary::acosh, "acosh"},
                                                     {Unary::atanh, "atanh"}};
  const auto* found = std::ranges::find(names, kind, &std::pair<Unary, const char*>::first);
  return found == std::end(names) ? nullptr : found->second;
}

// In the order of Binary.
constexpr const char* binary_names[] = {"add.out",
                                        "sub.out",
                                        "mul.out",
                                        "div.out",
                                        "div.out_mode",
                                        "div.out_mode",
                                        "fmod.Tensor_out",
                                        "remainder.Tensor_out",
                                        "minimum.out",
                                        "maximum.out",
                                        "pow.Tensor_Tensor_out",
                                        nullptr,
                                        "atan2.out",
                                        "bitwise_and.Tensor_out",
                                        "bitwise_or.Tensor_out",
                                        "bitwise_xor.Tensor_out",
                                        "bitwise_left_shift.Tensor_out",
                                        "bitwise_right_shift.Tensor_out",
                                        "eq.Tensor_out",
                                        "ne.Tensor_out",
                                        "lt.Tensor_out",
                                        "le.Tensor_out",
                                        "gt.Tensor_out",
                                        "ge.Tensor_out"};
static_assert(std::size(binary_names) == static_cast<size_t>(Binary::greater_equal) + 1);

// Its kernels are not built for the wider unsigned types.
bool is_usual(DType dtype) {
  return dtype != DType::uint16 && dtype != DType::uint32 && dtype != DType::uint64 && dtype != DType::uint4;
}

bool takes_arithmetic(Value node) {
  const DType dtype = node.input(0).dtype();
  const bool is_flag = dtype == DType::boolean;
  const bool is_real = dtype == DType::float32 || dtype == DType::float64;
  if (node.quant() || (is_float(dtype) && !is_real)) return false;
  if (node.is(ops::unary_op)) {
    const Unary kind = node.attrs<UnaryAttrs>().kind;
    const bool is_logical = kind == Unary::logical_not || kind == Unary::bitwise_not;
    return unary_name(kind) != nullptr && (is_real || is_logical);
  }
  if (node.is(ops::binary_op)) {
    const Binary kind = node.attrs<BinaryAttrs>().kind;
    // Its remainder of integers has the sign of the dividend.
    if (kind == Binary::remainder && !is_real) return false;
    return binary_names[static_cast<size_t>(kind)] != nullptr && bounds_of(node).unbounded() &&
           (!is_flag || kind >= Binary::bitwise_and);
  }
  if (node.is(ops::reduce_op)) {
    const auto& attrs = node.attrs<ReduceAttrs>();
    if (attrs.kind == Reduce::mean) return dtype == DType::float64;
    if (attrs.kind == Reduce::min || attrs.kind == Reduce::max) return attrs.last > attrs.first;
    return !is_flag && (attrs.kind == Reduce::sum ? attrs.last > attrs.first : attrs.last == attrs.first + 1);
  }
  if (node.is(ops::softmax_op)) return node.attrs<SoftmaxAttrs>().zero_masked_rows == 0;
  if (node.is(ops::layer_norm_op)) return node.attrs<NormAttrs>().rms == 0;
  if (node.is(ops::conv_op)) {
    const auto& attrs = node.attrs<ConvAttrs>();
    const auto is_even = [](const Window& window) { return window.pad_before == window.pad_after; };
    return is_real && node->inputs.size() == 3 && attrs.bounds.unbounded() && is_even(attrs.rows) &&
           is_even(attrs.columns);
  }
  return !is_flag && (node.is(ops::cumsum_op) || node.is(ops::argsort_op));
}

}  // namespace

bool portable_takes(Value node) {
  if (node.is(ops::sizes_op) || node.is(ops::iota_op)) return is_usual(node.dtype());
  if (node->inputs.empty()) return false;
  const Value x = node.input(0);
  if (node.is(ops::view_op)) return x.dtype() == node.dtype() && x.dtype() != DType::uint4;
  if (!is_usual(node.dtype()) || !std::ranges::all_of(node->inputs, is_usual, &Value::dtype)) return false;
  if (node.is(ops::strided_op)) return cut_of(node) || repeated_shape(node);
  // XNNPACK joins these, four at a time.
  if (node.is(ops::concat_op))
    return node->inputs.size() <= 4 || (node.dtype() != DType::float32 && !node.quant());
  if (node.is(ops::gather_op) || node.is(ops::gather_elements_op) || node.is(ops::scatter_elements_op)) {
    const auto& attrs = node.attrs<IndexAttrs>();
    return attrs.wrap_negative == 0 && (attrs.accumulate == 0 || attrs.reduction == Binary::add) &&
           (!node.is(ops::gather_op) || node.input(1).rank() == 1);
  }
  return node.is(ops::cast_op) || node.is(ops::where_op) || node.is(ops::transpose_op) ||
         node.is(ops::slice_op) || node.is(ops::pad_op) || takes_arithmetic(node);
}

Slot PortableWriter::slot(Value value) {
  if (value.is_constant()) {
    const auto found = constants_.find(value->fingerprint);
    if (found != constants_.end()) return found->second;
    return constants_[value->fingerprint] = program_.constant(value.type(), evaluate(value));
  }
  if (const auto found = slots_.find(value->id); found != slots_.end()) return found->second;
  const Slot written = write(value);
  return slots_[value->id] = written;
}

Slot PortableWriter::copy_of(Value value) {
  return call("view_copy.out", {slot(value), sizes(value.dims())}, value);
}

void PortableWriter::check(std::span<const Guard> guards) {
  if (guards.empty()) return;
  const Slot one = program_.constant({DType::boolean, {1}}, Buffer(1));
  const Slot shape = program_.integer_list({one_unless_failed(guards)});
  call("view_copy.out", {one, shape}, DType::boolean, {1});
}

Slot PortableWriter::symbol(size_t index) {
  const auto [input, axis] = axis_of_symbol(graph_, index);
  const Slot result = program_.variable();
  program_.call_kernel("aten::sym_size.int", {slot(input), fixed(axis), result});
  return result;
}

Slot PortableWriter::combined(Binary kind, const Slot& a, const Slot& b) {
  const char* name = kind == Binary::add        ? "add"
                     : kind == Binary::multiply ? "mul"
                     : kind == Binary::divide   ? "floordiv"
                     : kind == Binary::minimum  ? "sym_min"
                                                : "sym_max";
  const Slot result = program_.variable();
  program_.call_kernel(fmt::format("executorch_prim::{}.Scalar", name), {a, b, result});
  return result;
}

Slot PortableWriter::tensor(DType dtype, const Dims& dims, std::optional<Slot> view_of) {
  return program_.tensor({dtype, bounds_(dims)}, !is_fixed(dims), view_of);
}

Slot PortableWriter::list(std::span<const Dim> dims) {
  std::vector<Slot> items;
  for (const Dim dim : dims) items.push_back(size(dim));
  return program_.integer_list(std::move(items));
}

Slot PortableWriter::call(const char* name, std::vector<Slot> arguments, DType dtype, const Dims& dims) {
  const Slot result = tensor(dtype, dims);
  arguments.insert(arguments.end(), {result, result});
  program_.call_kernel(fmt::format("aten::{}", name), std::move(arguments));
  return result;
}

void PortableWriter::call_for_several(const char* name, std::vector<Slot> arguments,
                                      const std::vector<Slot>& results) {
  arguments.insert(arguments.end(), results.begin(), results.end());
  arguments.push_back(program_.tensor_list(results));
  program_.call_kernel(fmt::format("aten::{}", name), std::move(arguments));
}

Slot PortableWriter::view(Slot of, DType dtype, const Dims& dims) {
  const Slot shape = sizes(dims);
  const Slot result = tensor(dtype, dims, of);
  program_.call_kernel("executorch_prim::et_view.default", {of, shape, result});
  return result;
}

Slot PortableWriter::write_binary(Value node) {
  const Binary kind = node.attrs<BinaryAttrs>().kind;
  std::vector<Slot> arguments = {slot(node.input(0)), slot(node.input(1))};
  const char* name = binary_names[static_cast<size_t>(kind)];
  if (kind == Binary::add || kind == Binary::subtract) arguments.push_back(fixed(1));
  if (kind == Binary::divide && !is_float(node.dtype())) name = "div.out_mode";
  if (name == std::string_view("div.out_mode"))
    arguments.push_back(program_.literal(std::string(kind == Binary::floor_divide ? "floor" : "trunc")));
  return call(name, std::move(arguments), node);
}

Slot PortableWriter::write_reduce(Value node) {
  const auto& [kind, first, last] = node.attrs<ReduceAttrs>();
  const Slot x = slot(node.input(0));
  if (kind == Reduce::prod)
    return call("prod.int_out", {x, fixed(first), flag(true), fixed(scalar_type_of(node.dtype()))}, node);
  if (kind >= Reduce::argmin)
    return call(kind == Reduce::argmin ? "argmin.out" : "argmax.out", {x, fixed(first), flag(true)}, node);
  const Slot axes = sizes(lower::part_of(identity_order(node.rank()), first, last));
  if (kind >= Reduce::min)
    return call(kind == Reduce::min ? "amin.out" : "amax.out", {x, axes, flag(true)}, node);
  return call(kind == Reduce::sum ? "sum.IntList_out" : "mean.out",
              {x, axes, flag(true), fixed(scalar_type_of(node.dtype()))}, node);
}

Slot PortableWriter::write_norm(Value node) {
  const Dims one_a_row = with_dim(node.dims(), node.rank() - 1, 1);
  const std::vector<Slot> results = {tensor(node.dtype(), node.dims()), tensor(node.dtype(), one_a_row),
                                     tensor(node.dtype(), one_a_row)};
  call_for_several("native_layer_norm.out",
                   {slot(node.input(0)), sizes({node.dims().back()}), slot(node.input(1)),
                    slot(node.input(2)), program_.literal(double{node.attrs<NormAttrs>().epsilon})},
                   results);
  return results[0];
}

Slot PortableWriter::write_conv(Value node) {
  const auto& [rows, columns, groups, bounds, rounding] = node.attrs<ConvAttrs>();
  const auto channels_first = [&](Value x) {
    if (x.is_constant()) return slot(lower::channels_first(x));
    return call("permute_copy.out", {slot(x), sizes({0, 3, 1, 2})}, x.dtype(),
                permuted(x.dims(), {0, 3, 1, 2}));
  };
  const Slot y = call("convolution.out",
                      {channels_first(node.input(0)), channels_first(node.input(1)), slot(node.input(2)),
                       sizes({rows.stride, columns.stride}), sizes({rows.pad_before, columns.pad_before}),
                       sizes({rows.dilation, columns.dilation}), flag(false), sizes({0, 0}), fixed(groups)},
                      node.dtype(), permuted(node.dims(), {0, 3, 1, 2}));
  return call("permute_copy.out", {y, sizes({0, 2, 3, 1})}, node);
}

Slot PortableWriter::write_sizes(Value node) {
  std::vector<Slot> elements;
  for (size_t i = 0; i < node->attributes.size(); ++i)
    elements.push_back(call("full.out", {sizes(Dims{1}), size(node->word(i))}, DType::int64, {1}));
  const Slot all = elements.size() == 1 ? elements[0]
                                        : call("cat.out", {program_.tensor_list(elements), fixed(0)},
                                               DType::int64, {std::ssize(elements)});
  return node.rank() == 1 ? all : view(all, DType::int64, node.dims());
}

Slot PortableWriter::write_iota(Value node) {
  const auto& [start, step] = node.attrs<IotaAttrs>();
  if (node.dtype() == DType::int64 && start == 0 && step == 1)
    return call("arange.start_out", {fixed(0), size(node.dims()[0]), fixed(1)}, node);
  using namespace lower;
  const Value counts = ops::cast(ops::iota(node.graph(), DType::int64, node.dims()[0]),
                                 is_float(node.dtype()) ? DType::float64 : DType::int64);
  return slot(ops::cast(counts * double{step} + double{start}, node.dtype()));
}

// A slice goes one axis at a time, and only forwards.
Slot PortableWriter::write_strided(Value node) {
  const Value x = node.input(0);
  const std::optional<Cut> cut = cut_of(node);
  if (!cut)
    return call("expand_copy.out",
                {view(slot(x), x.dtype(), *repeated_shape(node)), sizes(node.dims()), flag(false)}, node);
  Slot part = slot(x);
  Dims shape = x.dims();
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Dim count = node.dims()[axis];
    const int64_t step = std::abs(cut->steps[axis]);
    const Dim start = cut->steps[axis] > 0 ? cut->starts[axis] : cut->starts[axis] - (count - 1) * step;
    if (!same(count, shape[axis])) {
      shape[axis] = count;
      part = call("slice_copy.Tensor_out",
                  {part, fixed(axis), size(start), size(start + (count - 1) * step + 1), fixed(step)},
                  node.dtype(), shape);
    }
    if (cut->steps[axis] < 0) part = call("flip.out", {part, sizes(Dims{axis})}, node.dtype(), shape);
  }
  return part;
}

Slot PortableWriter::write_pad(Value node) {
  std::vector<Dim> amounts;
  for (int axis = node.rank() - 1; axis >= 0; --axis)
    amounts.insert(amounts.end(), {ops::padding_of(node).before[axis], passes::pad_after(node)[axis]});
  const double real = passes::pad_value(node);
  const Slot value =
      is_float(node.dtype()) ? program_.literal(real)
      : node.dtype() == DType::boolean
          ? flag(real != 0)
          : fixed(node.dtype() == DType::int64 ? ops::padding_of(node).element : static_cast<int64_t>(real));
  return call("constant_pad_nd.out", {slot(node.input(0)), list(amounts), value}, node);
}

Slot PortableWriter::write_indexing(Value node) {
  const auto& attrs = node.attrs<IndexAttrs>();
  std::vector<Slot> arguments = {slot(node.input(0)), fixed(attrs.axis),
                                 slot(ops::cast(node.input(1), DType::int64))};
  if (node.is(ops::gather_op)) return call("index_select.out", std::move(arguments), node);
  arguments.push_back(node.is(ops::gather_elements_op) ? flag(false) : slot(node.input(2)));
  return call(node.is(ops::gather_elements_op) ? "gather.out"
              : attrs.accumulate != 0          ? "scatter_add.out"
                                               : "scatter.src_out",
              std::move(arguments), node);
}

Slot PortableWriter::write(Value node) {
  if (node.is(ops::sizes_op)) return write_sizes(node);
  if (node.is(ops::iota_op)) return write_iota(node);
  if (node.is(ops::binary_op)) return write_binary(node);
  if (node.is(ops::reduce_op)) return write_reduce(node);
  if (node.is(ops::layer_norm_op)) return write_norm(node);
  if (node.is(ops::conv_op)) return write_conv(node);
  if (node.is(ops::slice_op) || node.is(ops::strided_op)) return write_strided(node);
  if (node.is(ops::pad_op)) return write_pad(node);
  if (node.is(ops::gather_op) || node.is(ops::gather_elements_op) || node.is(ops::scatter_elements_op))
    return write_indexing(node);
  std::vector<Slot> operands;
  for (const Value operand : node->inputs) operands.push_back(slot(operand));
  const Slot x = operands.at(0);
  if (node.is(ops::view_op))
    return same(node.dims(), node.input(0).dims()) ? x : view(x, node.dtype(), node.dims());
  if (node.is(ops::unary_op))
    return call(fmt::format("{}.out", unary_name(node.attrs<UnaryAttrs>().kind)).c_str(), {x}, node);
  if (node.is(ops::where_op)) return call("where.self_out", std::move(operands), node);
  if (node.is(ops::cast_op)) return call("_to_copy.out", {x, flag(false), none()}, node);
  if (node.is(ops::transpose_op))
    return call("permute_copy.out", {x, sizes(node.attrs<TransposeAttrs>().order)}, node);
  if (node.is(ops::concat_op))
    return call("cat.out", {program_.tensor_list(std::move(operands)), fixed(node.attrs<ConcatAttrs>().axis)},
                node);
  if (node.is(ops::cumsum_op))
    return call("cumsum.out", {x, fixed(node.attrs<AxisAttrs>().axis), fixed(scalar_type_of(node.dtype()))},
                node);
  if (node.is(ops::softmax_op))
    return call(node.attrs<SoftmaxAttrs>().log != 0 ? "_log_softmax.out" : "_softmax.out",
                {x, fixed(node.rank() - 1), flag(false)}, node);
  if (!node.is(ops::argsort_op))
    fail(Code::internal, "no portable operator was found for {}", node->op->name);
  const std::vector<Slot> results = {tensor(node.input(0).dtype(), node.dims()),
                                     tensor(DType::int64, node.dims())};
  call_for_several("topk.values",
                   {x, size(node.dims().back()), fixed(node.rank() - 1),
                    flag(node.attrs<ArgsortAttrs>().descending != 0), flag(true)},
                   results);
  return results[1];
}

}  // namespace sprat::emit::pte

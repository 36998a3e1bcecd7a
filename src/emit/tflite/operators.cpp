#include "emit/tflite/operators.h"

#include "emit/legalize/legalize.h"
#include "emit/moves.h"
#include "import/lower/compose.h"
#include "ops/sizes.h"

namespace sprat::emit::tflite {
namespace {

int32_t narrow(int64_t number) { return static_cast<int32_t>(number); }
int8_t as_flag(bool value) { return value ? 1 : 0; }
int8_t padding_field(Value node, const Window& rows, const Window& columns) {
  return as_flag(padding_rule(node, rows, columns) == PaddingRule::valid);
}
int8_t activation_field(Value node) { return *fused_activation(bounds_of(node), node); }

std::vector<float> floats_of(Value constant) {
  const Bytes bytes = evaluate(constant);
  return {bytes.as<float>().begin(), bytes.as<float>().end()};
}

// The graph's nibbles are the code plus 8, and the file's are in two's complement.
Bytes signed_nibbles(const Bytes& raised) {
  const Buffer bytes(raised.size());
  for (size_t i = 0; i < bytes.size(); ++i) bytes.data()[i] = raised.data()[i] ^ std::byte{0x88};
  return bytes;
}

Options options_of(Value node) {
  if (node.is(ops::binary_op) && node.attrs<BinaryAttrs>().kind <= Binary::divide) {
    // The second field would hold the scales of 16-bit sums to powers of two.
    if (node.attrs<BinaryAttrs>().kind <= Binary::subtract) return {activation_field(node), as_flag(false)};
    return {activation_field(node)};
  }
  if (passes::is_unary(node, Unary::leaky_relu)) return {node.attrs<UnaryAttrs>().alpha.f32()};
  if (passes::is_unary(node, Unary::gelu_tanh)) return {as_flag(true)};
  if (node.is(ops::softmax_op) && node.attrs<SoftmaxAttrs>().log == 0) return {1.0F};
  if (node.is(ops::matmul_op)) return {as_flag(false), as_flag(node.attrs<MatmulAttrs>().transposed_b != 0)};
  if (node.is(ops::concat_op)) return {narrow(node.attrs<ConcatAttrs>().axis)};
  if (node.is(ops::gather_op)) return {narrow(node.attrs<IndexAttrs>().axis)};
  if (node.is(ops::max_pool_op) || node.is(ops::avg_pool_op)) {
    const Window& rows = node.attrs<PoolAttrs>().rows;
    const Window& columns = node.attrs<PoolAttrs>().columns;
    return {padding_field(node, rows, columns),
            narrow(columns.stride),
            narrow(rows.stride),
            narrow(columns.size),
            narrow(rows.size),
            activation_field(node)};
  }
  if (!node.is(ops::resize_op) || passes::only_moves_elements(node)) return {};
  const Coordinates rule = node.attrs<ResizeAttrs>().coordinates;
  return {{}, {}, as_flag(rule == Coordinates::align_corners), as_flag(rule == Coordinates::half_pixel)};
}

}  // namespace

Tensor OperatorWriter::declared(const OpenType& type) const {
  Tensor own = {layer_, type.dtype, type.shape.hint()};
  if (!is_fixed(type.shape)) {
    own.signature = own.shape = Valuation(*graph_.symbols(), example_)(type.shape);
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (!is_fixed(type.shape[axis])) own.signature[axis] = -1;
    }
  }
  if (type.quant) own.scales = {type.quant.scale};
  own.zero_point = type.quant.zero_point;
  return own;
}

Index OperatorWriter::constant(Value value) {
  if (const auto found = constants_.find(value->fingerprint); found != constants_.end()) return found->second;
  Tensor own = declared(value.open_type());
  own.name += "/constant";
  own.buffer = file_.add_buffer(evaluate(value));
  return constants_[value->fingerprint] = file_.add_tensor(std::move(own));
}

Index OperatorWriter::tensor(Value value) {
  if (value.is_constant()) return constant(value);
  if (const auto found = tensors_.find(value->id); found != tensors_.end()) return found->second;
  const std::optional<Builtin> builtin = builtin_for(value);
  if (!builtin)
    fail(Code::unsupported, "{}: a .tflite has no operator for this {} of {}", layer_, value->op->name,
         value.dtype());
  layer_ = printable(graph_.layer_name(value));
  const Index written = write(value, *builtin);
  return tensors_[value->id] = written;
}

Index OperatorWriter::add_input(Value input, const std::string& name) {
  layer_ = name;
  return tensors_[input->id] = file_.add_tensor(declared(input.open_type()));
}

Index OperatorWriter::copy_of(Value value) { return reshaped(tensor(value), value.open_type()); }

void OperatorWriter::check(std::span<const Guard> guards) {
  if (guards.empty()) return;
  layer_ = refusal_name;
  add(builtins::reshape, {fixed(0), one_unless_failed(guards)}, {DType::int32, {1}});
}

Index OperatorWriter::add(const Builtin& builtin, std::vector<Index> operands, const OpenType& type,
                          Options options) {
  const Index result = file_.add_tensor(declared(type));
  file_.add_operator(builtin, std::move(operands), {result}, std::move(options));
  return result;
}

Index OperatorWriter::integers(const Shape& numbers) {
  return constant(graph_.constant({numbers.rank()}, std::vector<int32_t>(numbers.begin(), numbers.end())));
}

Index OperatorWriter::symbol(size_t index) {
  const auto [input, axis] = axis_of_symbol(graph_, index);
  const Index all =
      add(builtins::shape, {tensor(input)}, {DType::int32, {input.rank()}}, {element_of(DType::int32)});
  return add(builtins::gather, {all, fixed(axis)}, {DType::int32, {1}}, {0});
}

Index OperatorWriter::combined(Binary kind, const Index& a, const Index& b) {
  const Builtin& builtin = kind == Binary::add        ? builtins::add
                           : kind == Binary::multiply ? builtins::mul
                           : kind == Binary::divide   ? builtins::floor_div
                           : kind == Binary::minimum  ? builtins::minimum
                                                      : builtins::maximum;
  return add(builtin, {a, b}, {DType::int32, {1}});
}

Index OperatorWriter::list(std::span<const Dim> dims) {
  std::vector<int32_t> known;
  for (const Dim dim : dims) known.push_back(narrow(dim.hint()));
  if (std::ranges::all_of(dims, [](Dim dim) { return is_fixed(dim); }))
    return constant(graph_.constant({std::ssize(known)}, known));
  std::vector<Index> parts;
  for (const Dim dim : dims) parts.push_back(number(dim.settled()));
  return parts.size() == 1 ? parts[0]
                           : add(builtins::concatenation, parts, {DType::int32, {std::ssize(parts)}}, {0});
}

Index OperatorWriter::scalar_size(Dim size) {
  return is_fixed(size) ? constant(graph_.scalar(narrow(size.hint())))
                        : reshaped(number(size), {DType::int32});
}

// One open dimension need not be said, which keeps the shape a constant, as XNNPACK wants it.
Index OperatorWriter::reshaped(Index x, const OpenType& type) {
  Dims told = type.shape;
  const auto is_open = [](Dim dim) { return !is_fixed(dim); };
  if (std::ranges::count_if(told, is_open) == 1) *std::ranges::find_if(told, is_open) = -1;
  return add(builtins::reshape, {x, sizes(told)}, type);
}

// `arranged` are the layer's weights, with the outputs along `axis`.
Index OperatorWriter::weights_of(Value node, Value arranged, int32_t axis) {
  if (node->inputs.size() == 3) return tensor(arranged);
  const Value scales = node.input(3);
  // A float layer that read the codes itself would quantize its input too.
  const bool is_read_as_floats = !node.quant() && !node.is(ops::dynamic_linear_op);
  // An unrolled recurrent layer has the same weights in every step.
  Fingerprint recipe = arranged->fingerprint;
  recipe.mix(scales->fingerprint);
  recipe.mix(is_read_as_floats);
  if (const auto found = constants_.find(recipe); found != constants_.end()) return found->second;
  Tensor own = {
      .name = layer_ + "/weights", .dtype = arranged.dtype(), .shape = arranged.shape(), .axis = axis};
  const Bytes codes = evaluate(arranged);
  own.buffer = file_.add_buffer(own.dtype == DType::uint4 ? signed_nibbles(codes) : codes);
  if (scales.rank() == 2 && scales.shape()[1] > 1) {
    own.blocks = {constant(ops::cast(scales, DType::float16)), narrow(own.shape[1] / scales.shape()[1])};
  } else {
    own.scales = floats_of(scales);
  }
  const Index stored = file_.add_tensor(std::move(own));
  return constants_[recipe] = is_read_as_floats
                                  ? add(builtins::dequantize, {stored}, {DType::float32, arranged.dims()})
                                  : stored;
}

Index OperatorWriter::bias_of(Value node) {
  const Value bias = node.input(2);
  if (!node.quant()) return tensor(bias);
  return file_.add_tensor(
      {.name = layer_ + "/bias",
       .dtype = bias.dtype(),
       .shape = bias.shape(),
       .scales = floats_of(ops::binary(Binary::multiply, node.input(3), node.input(0).quant().scale)),
       .buffer = file_.add_buffer(evaluate(bias))});
}

Index OperatorWriter::write_conv(Value node, const Builtin& builtin) {
  const auto& [rows, columns, groups, bounds, rounding] = node.attrs<ConvAttrs>();
  const bool depthwise = is_depthwise(node);
  Options options = {
      padding_field(node, rows, columns), narrow(columns.stride), narrow(rows.stride), activation_field(node),
      narrow(columns.dilation),           narrow(rows.dilation)};
  if (depthwise) options.emplace(options.begin() + 3, narrow(node.input(1).dims()[0].pinned() / groups));
  const Value weights = depthwise ? ops::transpose(node.input(1), {3, 1, 2, 0}) : node.input(1);
  return add(builtin, {tensor(node.input(0)), weights_of(node, weights, depthwise ? 3 : 0), bias_of(node)},
             node.open_type(), std::move(options));
}

// The position of an extreme comes without its axis.
Index OperatorWriter::write_reduce(Value node, const Builtin& builtin) {
  const auto& [kind, first, last] = node.attrs<ReduceAttrs>();
  const std::vector operands = {tensor(node.input(0)),
                                integers(lower::part_of(identity_order(node.rank()), first, last))};
  if (kind < Reduce::argmin) return add(builtin, operands, node.open_type(), {as_flag(true)});
  const Index places = add(builtin, operands, {DType::int64, lower::spliced(node.dims(), first, last, {})},
                           {element_of(DType::int64)});
  return reshaped(places, node.open_type());
}

Index OperatorWriter::write_iota(Value node) {
  const auto& [start, step] = node.attrs<IotaAttrs>();
  if (node.dtype() == DType::int32 && start == 0 && step == 1)
    return add(builtins::range, {scalar_size(0), scalar_size(node.dims()[0]), scalar_size(1)},
               node.open_type());
  using namespace lower;
  return tensor(ops::cast(ops::iota(graph_, DType::int32, node.dims()[0]), node.dtype()) * double{step} +
                double{start});
}

Index OperatorWriter::write_strided(Value node, const Builtin& builtin) {
  const Value x = node.input(0);
  if (builtin.code == builtins::broadcast_to.code)
    return add(builtin, {tensor(ops::reshape(x, *repeated_shape(node))), sizes(node.dims())},
               node.open_type());
  const Cut cut = *cut_of(node);
  Dims ends = node.dims();
  if (node.is(ops::slice_op)) {
    // -1 is all the rest, which keeps the operand a constant.
    for (int axis = 0; axis < node.rank(); ++axis) {
      if (!is_fixed(ends[axis]) && same(cut.starts[axis] + ends[axis], x.dims()[axis])) ends[axis] = -1;
    }
    return add(builtin, {tensor(x), sizes(cut.starts), sizes(ends)}, node.open_type());
  }
  // Going backwards an end counts from the axis's end, so that it can lie before the first element.
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Dim last = cut.starts[axis] + (node.dims()[axis] - 1) * cut.steps[axis];
    ends[axis] = cut.steps[axis] > 0 ? last + 1 : last - 1 - x.dims()[axis];
  }
  return add(builtin, {tensor(x), sizes(cut.starts), sizes(ends), integers(cut.steps)}, node.open_type());
}

Index OperatorWriter::write_pad(Value node, const Builtin& builtin) {
  const Padding padding = ops::padding_of(node);
  std::vector<Dim> amounts;
  for (int axis = 0; axis < node.rank(); ++axis)
    amounts.insert(amounts.end(), {padding.before[axis].settled(), passes::pad_after(node)[axis].settled()});
  const Value pairs = ops::sizes(graph_, {node.rank(), 2}, amounts);
  std::vector operands = {tensor(node.input(0)), pairs.is_constant()
                                                     ? constant(ops::cast(pairs, DType::int32))
                                                     : reshaped(list(amounts), {DType::int32, pairs.dims()})};
  if (builtin.code == builtins::padv2.code)
    operands.push_back(constant(graph_.constant({node.dtype(), {}, node.quant()},
                                                Bytes::copy_of(&padding.element, byte_size(node.dtype())))));
  return add(builtin, std::move(operands), node.open_type());
}

// ATAN2 broadcasts neither operand, and PRELU only its second.
Index OperatorWriter::write_broadcast_first(Value node, const Builtin& builtin) {
  const auto whole = [&](Value x) { return tensor(ops::broadcast_to(x, node.dims())); };
  const bool is_angle = node.attrs<BinaryAttrs>().kind == Binary::atan2;
  return add(builtin, {whole(node.input(0)), is_angle ? whole(node.input(1)) : tensor(node.input(1))},
             node.open_type());
}

Index OperatorWriter::write(Value node, const Builtin& builtin) {
  const OpenType type = node.open_type();
  if (node.is(ops::iota_op)) return write_iota(node);
  if (node.is(ops::sizes_op)) {
    std::vector<Dim> elements;
    for (size_t i = 0; i < node->attributes.size(); ++i) elements.push_back(node->word(i));
    const Index all = list(elements);
    return add(builtin, {node.rank() == 1 ? all : reshaped(all, {DType::int32, node.dims()})}, type);
  }
  if (node.is(ops::conv_op)) return write_conv(node, builtin);
  if (node.is(ops::reduce_op)) return write_reduce(node, builtin);
  if (node.is(ops::slice_op) || node.is(ops::strided_op)) return write_strided(node, builtin);
  if (node.is(ops::pad_op)) return write_pad(node, builtin);
  if (passes::is_binary(node, Binary::atan2) || passes::is_binary(node, Binary::prelu))
    return write_broadcast_first(node, builtin);
  const Index x = tensor(node.input(0));
  if (node.is(ops::view_op)) return reshaped(x, type);
  if (node.is(ops::linear_op) || node.is(ops::dynamic_linear_op)) {
    const Options options = {
        activation_field(node), {}, as_flag(node.rank() != 2), as_flag(node.is(ops::dynamic_linear_op))};
    return add(builtin, {x, weights_of(node, node.input(1), 0), bias_of(node)}, type, options);
  }
  if (node.is(ops::argsort_op)) {
    const Index count = scalar_size(node.dims().back());
    const Index values = file_.add_tensor(declared({node.input(0).dtype(), node.dims()}));
    const Index places = file_.add_tensor(declared({DType::int32, node.dims()}));
    file_.add_operator(builtin, {x, count}, {values, places});
    return add(builtins::cast, {places}, type);
  }
  std::vector<Index> operands;
  for (const Value operand : node->inputs) operands.push_back(tensor(operand));
  if (node.is(ops::transpose_op)) operands.push_back(integers(node.attrs<TransposeAttrs>().order));
  if (node.is(ops::resize_op)) operands.push_back(sizes(Dims{node.dims()[1], node.dims()[2]}));
  if (node.is(ops::cumsum_op)) operands.push_back(scalar_size(node.attrs<AxisAttrs>().axis));
  return add(builtin, std::move(operands), type, options_of(node));
}

}  // namespace sprat::emit::tflite

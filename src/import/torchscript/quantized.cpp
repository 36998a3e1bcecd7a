// Eager-mode quantization. A quantized tensor is held as the real numbers that it stands for, so each
// operator is its float twin and then a round trip through codes. The passes find the integer work.
#include <cmath>

#include "import/lower/run_time_quant.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

Item number_in(const Arguments& args, size_t index) {
  return args[index].is_tensor() ? call(args.graph, "aten::_local_scalar_dense", {args[index]}) : args[index];
}

// By the scale and the zero point in the last two arguments, as codes of the operand's dtype.
Item finish(const Arguments& args, Value y, bool relu = false) {
  require(args.size() > 2 && args.result_dtype,
          "its operand is not quantized. Put a QuantStub before the model");
  const Quant quant = checked_quant(args.real(args.size() - 2), args.integer(args.size() - 1));
  return rounded_to({*args.result_dtype, {}, quant}, relu ? ops::clamp(y, {.min = 0}) : y);
}

Value codes_under(Value reals) {
  require(reals.is(ops::dequantize_op), "its operand is not quantized");
  return reals.input(0);
}

// (x, scale, zero point, dtype)
Item quantize(Arguments& args) {
  const Quant quant = checked_quant(number_in(args, 1).real(), number_in(args, 2).integer());
  return rounded_to({checked_dtype(args.integer(3)), {}, quant}, args.tensor(0));
}

Item dequantize(Arguments& args) { return args.tensor(0); }
Item stored_codes(Arguments& args) { return ops::retag(codes_under(args.tensor(0)), {}); }

// The float operator `Name` on the first `Count` arguments.
template <Spelling Name, size_t Count, bool Relu = false>
Item twin(Arguments& args) {
  Item::List operands;
  for (size_t i = 0; i < Count; ++i) operands.push_back(args[i]);
  return finish(args, compose(args.graph, Name.text, operands).tensor(), Relu);
}

// Layers

// Version 3 of the pickled state: the axes, four lists of one number an axis, the groups and a flag.
template <bool Transposed>
Item pack_convolution(Arguments& args) {
  const int axes = args.tensor(0).rank() - 2;
  require(axes > 0, "shape {} is not that of a convolution's weights", args.tensor(0).shape());
  Item::List numbers = {whole(axes)};
  const size_t dilation = Transposed ? 5 : 4;
  for (const Shape& list : {args.per_axis(2, axes), args.per_axis(3, axes), args.per_axis(dilation, axes),
                            Transposed ? args.per_axis(4, axes) : filled_shape(axes, 0)}) {
    numbers.insert(numbers.end(), list.begin(), list.end());
  }
  numbers.insert(numbers.end(), {args[dilation + 1], whole(Transposed)});
  return Item::List{whole(3), numbers, Item::List{{}, args[0], args[1]}};
}

Item pack_linear(Arguments& args) { return Item::List{args[0], args[1]}; }

// (weights, bias) rounded to half precision.
Item pack_halves(Arguments& args) {
  return Item::List{ops::cast(ops::cast(args.tensor(0), DType::float16), DType::float32), args[1]};
}

const Item& part(const Item& packed, size_t index) {
  require(index < packed.list().size(), "packed weights lack their part {}", index);
  return packed.list()[index];
}

// The numbers in a list, a tensor, or a list of tensors.
void add_integers(const Item& item, Item::List& numbers) {
  if (item.is_list()) {
    for (const Item& each : item.list()) add_integers(each, numbers);
  } else if (item.is_tensor()) {
    constexpr int64_t most = 16;
    require(item.tensor().type().elements() <= most, "packed weights have too many parameters");
    const Bytes bytes = item.tensor().graph().read(ops::cast(item.tensor(), DType::int64));
    numbers.insert(numbers.end(), bytes.as<int64_t>().begin(), bytes.as<int64_t>().end());
  } else {
    numbers.emplace_back(item.integer());
  }
}

// (x, packed, scale, zero point). Before packed classes, stride, padding, dilation and groups came third.
template <bool Relu>
Item convolution(Arguments& args) {
  Convolution layer = unpack_convolution(args[1]);
  if (args.size() == 8) layer = {layer.weights, layer.bias, args[2], args[3], args[4], false, {}, args[5]};
  return finish(args, convolve(args.tensor(0), layer), Relu);
}

// A layer over sequences is saved as one over images of one row.
template <bool Relu>
Item convolution_1d(Arguments& args) {
  const Convolution layer = unpack_convolution(args[1]);
  const Value x = args.tensor(0);
  if (layer.weights.tensor().rank() == 3) return finish(args, convolve(x, layer), Relu);
  const Value y = convolve(with_new_axis(x, x.rank() - 1), layer);
  return finish(args, ops::reshape(y, spliced(y.dims(), y.rank() - 2, y.rank() - 1, {})), Relu);
}

Value apply_packed(Value x, const Item& packed) {
  return compose(x.graph(), "linear", {x, part(packed, 0), part(packed, 1)}).tensor();
}

template <bool Relu>
Item linear(Arguments& args) {
  return finish(args, apply_packed(args.tensor(0), args[1]), Relu);
}

// As QNNPACK, with 8 bits. FBGEMM obeys the argument `reduce_range`, which costs a bit and only keeps its own
// sums from saturating.
template <bool Relu>
Item dynamic_linear(Arguments& args) {
  constexpr float least_scale = 6.1e-5F;
  const Value y = apply_packed(round_dynamically(args.tensor(0), least_scale), args[1]);
  return Relu ? ops::clamp(y, {.min = 0}) : y;
}

Item half_linear(Arguments& args) { return apply_packed(args.tensor(0), args[1]); }

// (packed, indices), where the state is (version, [table], ...).
Item embedding(Arguments& args) {
  return ops::gather(part(part(args[0], 1), 0).tensor(), args.tensor(1), {});
}

// (x, weight, bias, mean, variance, epsilon, ...)
template <bool Relu>
Item batch_norm(Arguments& args) {
  return finish(
      args,
      compose(args.graph, "batch_norm", {args[0], args[1], args[2], args[3], args[4], false, 0.0, args[5]})
          .tensor(),
      Relu);
}

// (x, weight, bias, epsilon, ...)
Item quantized_instance_norm(Arguments& args) {
  return finish(
      args,
      compose(args.graph, "instance_norm", {args[0], args[1], args[2], {}, {}, true, 0.0, args[3]}).tensor());
}

// (x, scale, zero point, alpha, ...)
Item elu(Arguments& args) {
  const Value y = compose(args.graph, "elu", {args[0], args[3], args[4], args[5]}).tensor();
  return rounded_to({codes_under(args.tensor(0)).dtype(), {}, checked_quant(args.real(1), args.integer(2))},
                    y);
}

// (tensors, axis, scale, zero point). Without the last two, the first tensor's hold.
Item concatenate(Arguments& args) {
  const Value y = compose(args.graph, "cat", {args[0], args[1]}).tensor();
  return args.has(2) ? finish(args, y) : y;
}

// Arithmetic with a number, whose result's scale and zero point PyTorch derives

template <bool Relu>
Item add_number(Arguments& args) {
  TensorType codes = codes_under(args.tensor(0)).type();
  const double scale = codes.quant.scale;
  const double steps = std::nearbyint(number_in(args, 1).real() / scale);
  const double zero_point = codes.quant.zero_point - steps;
  const double lowest = code_range(codes.dtype).min;
  const double highest = code_range(codes.dtype).max;
  require(std::isfinite(steps), "the number is not finite");
  const double span = std::max(highest, zero_point) - std::min(lowest, zero_point);
  codes.quant = checked_quant(span / (highest - lowest) * scale,
                              static_cast<int64_t>(std::clamp(zero_point, lowest, highest)));
  const Value y = args.tensor(0) + steps * scale;
  return rounded_to(codes, Relu ? ops::clamp(y, {.min = 0}) : y);
}

template <bool Relu>
Item multiply_number(Arguments& args) {
  TensorType codes = codes_under(args.tensor(0)).type();
  const double factor = number_in(args, 1).real();
  const CodeRange range = code_range(codes.dtype);
  const int64_t zero_point = codes.quant.zero_point;
  codes.quant = factor == 0 ? Quant{1, 0}
                            : checked_quant(std::abs(factor) * codes.quant.scale,
                                            factor > 0 ? zero_point : range.max - (zero_point - range.min));
  const Value y = args.tensor(0) * factor;
  return rounded_to(codes, Relu ? ops::clamp(y, {.min = 0}) : y);
}

template <bool Relu>
Item add(Arguments& args) {
  return args.size() == 2 ? add_number<Relu>(args) : twin<"add", 2, Relu>(args);
}

template <bool Relu>
Item multiply(Arguments& args) {
  return args.size() == 2 ? multiply_number<Relu>(args) : twin<"mul", 2, Relu>(args);
}

constexpr Yields codes = Yields::quantized;
constexpr Yields real = Yields::real;

constexpr Entry quantized_table[] = {
    {"quantize_per_tensor", quantize, codes},
    {"dequantize", dequantize, real},
    {"int_repr", stored_codes, real},
    {"quantized::conv_prepack quantized::conv1d_prepack quantized::conv2d_prepack quantized::conv3d_prepack",
     pack_convolution<false>, real},
    {"quantized::conv_transpose1d_prepack quantized::conv_transpose2d_prepack", pack_convolution<true>, real},
    {"quantized::linear_prepack", pack_linear, real},
    {"quantized::linear_prepack_fp16", pack_halves, real},
    {"quantized::conv2d quantized::conv3d quantized::conv_transpose2d", convolution<false>, codes},
    {"quantized::conv2d_relu quantized::conv3d_relu", convolution<true>, codes},
    {"quantized::conv1d quantized::conv_transpose1d", convolution_1d<false>, codes},
    {"quantized::conv1d_relu", convolution_1d<true>, codes},
    {"quantized::linear", linear<false>, codes},
    {"quantized::linear_relu", linear<true>, codes},
    {"quantized::linear_dynamic", dynamic_linear<false>, real},
    {"quantized::linear_relu_dynamic", dynamic_linear<true>, real},
    {"quantized::linear_dynamic_fp16", half_linear, real},
    {"quantized::embedding_byte", embedding, real},
    {"quantized::add quantized::add_scalar", add<false>, codes},
    {"quantized::add_relu quantized::add_scalar_relu", add<true>, codes},
    {"quantized::mul quantized::mul_scalar", multiply<false>, codes},
    {"quantized::mul_relu quantized::mul_scalar_relu", multiply<true>, codes},
    {"quantized::matmul", twin<"matmul", 2>, codes},
    {"quantized::cat", concatenate, codes},
    {"quantized::batch_norm quantized::batch_norm1d quantized::batch_norm2d quantized::batch_norm3d",
     batch_norm<false>, codes},
    {"quantized::batch_norm_relu quantized::batch_norm2d_relu quantized::batch_norm3d_relu", batch_norm<true>,
     codes},
    {"quantized::layer_norm", twin<"layer_norm", 5>, codes},
    {"quantized::group_norm", twin<"group_norm", 5>, codes},
    {"quantized::instance_norm", quantized_instance_norm, codes},
    {"quantized::hardswish", twin<"hardswish", 1>, codes},
    {"quantized::sigmoid", twin<"sigmoid", 1>, codes},
    {"quantized::leaky_relu", twin<"leaky_relu", 2>, codes},
    {"quantized::prelu", twin<"prelu", 2>, codes},
    {"quantized::softmax", twin<"softmax", 2>, codes},
    {"quantized::elu", elu, codes},
};

}  // namespace

Convolution unpack_convolution(const Item& packed) {
  Item::List numbers;
  if (part(packed, 0).is_tensor()) {
    // Version 1 is (weights, bias, stride, padding, dilation, groups), and the oldest only the first two.
    const Item::List& state = packed.list();
    if (state.size() < 6) return {state[0], part(packed, 1)};
    const auto list = [&](size_t index) {
      add_integers(state[index], numbers);
      return Item(std::exchange(numbers, {}));
    };
    return {state[0], state[1], list(2), list(3), list(4), false, {}, part(list(5), 0)};
  }
  // Version 2 is ("2", [numbers, weights], [bias]), and 3 is (3, numbers, [None, weights, bias]).
  const bool third = part(packed, 0).is_number();
  add_integers(third ? part(packed, 1) : part(part(packed, 1), 0), numbers);
  const int64_t axes = (std::ssize(numbers) - 3) / 4;
  require(axes > 0 && std::ssize(numbers) == 4 * axes + 3 && numbers[0].integer() == axes,
          "packed weights have malformed parameters");
  const auto list = [&](int64_t index) {
    return Item::List(numbers.begin() + 1 + index * axes, numbers.begin() + 1 + (index + 1) * axes);
  };
  return {.weights = part(part(packed, third ? 2 : 1), 1),
          .bias = part(part(packed, 2), third ? 2 : 0),
          .stride = list(0),
          .padding = list(1),
          .dilation = list(2),
          .transposed = (numbers.back().integer() & 1) != 0,
          .output_padding = list(3),
          .groups = numbers[numbers.size() - 2]};
}

TensorType codes_of_result(std::string_view name, TensorType argument) {
  const int32_t lowest = code_range(argument.dtype).min;
  if (!is_8_bit(argument.dtype)) return argument;
  if (name == "aten::sigmoid" || name == "aten::hardsigmoid") argument.quant = {1.0F / 256, lowest};
  if (name == "aten::tanh") argument.quant = {2.0F / 256, lowest + 128};
  return argument;
}

Value rounded_to(const TensorType& codes, Value reals) {
  return ops::dequantize(ops::quantize(reals, codes.dtype, codes.quant));
}

std::span<const Entry> quantized_entries() { return quantized_table; }

}  // namespace sprat::torchscript

// Recurrent layers as RNN, GRU and LSTM. Those multiply their input themselves, so they take in the linear
// layer before the primitive.
#include "ops/recurrent.h"

#include <algorithm>

#include "emit/onnx/writer.h"
#include "import/onnx/activation_names.h"

namespace sprat::emit {
namespace {

bool is_zero(Value x) { return !x || passes::scalar_of(x) == 0.0; }

// What the products are made from. Without weights, the input is the products themselves.
struct Input {
  Name tensor;
  Value weights;
  Value bias;
};

Input input_behind(Writer& writer, Value products) {
  const Value layer = passes::under_reshape(products);
  const bool dynamic = layer.is(ops::dynamic_linear_op) && layer->inputs.size() == 4 &&
                       layer.input(1).dtype() == DType::int8 &&
                       layer.attrs<DynamicLinearAttrs>().bounds.unbounded();
  const bool plain =
      layer.is(ops::linear_op) && layer->inputs.size() == 3 && layer.attrs<ConvAttrs>().bounds.unbounded();
  if ((!plain && !dynamic) || layer.dims().back() != products.dims().back())
    return {writer.stored(products), {}, {}};
  Input input = {writer.stored(layer.input(0)), layer.input(1), layer.input(2)};
  if (dynamic) {
    const Name codes = writer.dynamically_quantized(input.tensor);
    input.tensor = writer.message.add("DequantizeLinear", {codes, codes + ".1", codes + ".2"});
    input.weights = ops::dequantize_axis(input.weights, layer.input(3), {});
  }
  if (layer != products)
    input.tensor = writer.reshaped(input.tensor, with_dim(products.dims(), 2, input.weights.dims()[1]));
  return input;
}

Name with_direction(Writer& writer, const Name& tensor) {
  return writer.message.add("Unsqueeze", {tensor, writer.message.integers({0})});
}

// With an axis of directions in front, or no name for none.
Name for_one_direction(Writer& writer, Value x) {
  if (!x) return {};
  if (x.is_constant()) return writer.stored(ops::with_rank(x, x.rank() + 1));
  return with_direction(writer, writer.stored(x));
}

Name identity_weights(Writer& writer, int64_t size, DType dtype) {
  Message& message = writer.message;
  const Name square = message.add("ConstantOfShape", {message.integers({size, size})});
  return with_direction(writer, message.cast(message.add("EyeLike", {square}), dtype));
}

Name biases(Writer& writer, Value of_input, const RecurrentOperands<Value>& in) {
  if (is_zero(of_input) && is_zero(in.bias)) return {};
  const Value zeros = ops::full(in.weights.graph(), {in.weights.dtype(), {in.weights.dims()[0]}}, 0);
  return for_one_direction(writer, ops::concat({of_input ? of_input : zeros, in.bias ? in.bias : zeros}, 0));
}

std::vector<Attribute> attributes_of(const RecurrentAttrs& attrs, int64_t size) {
  std::vector<Attribute> attributes = {{"hidden_size", size}};
  if (attrs.backwards != 0) attributes.push_back({"direction", std::string("reverse")});
  if (std::isfinite(attrs.clip)) attributes.push_back({"clip", attrs.clip.f32()});
  if (attrs.linear_before_reset != 0) attributes.push_back({"linear_before_reset", int64_t{1}});
  if (attrs.input_forget != 0) attributes.push_back({"input_forget", int64_t{1}});
  if (std::ranges::equal(attrs.activations, recurrent_attrs(attrs.cell).activations, {},
                         &GateActivation::kind, &GateActivation::kind))
    return attributes;
  std::vector<std::string> names;
  std::vector<float> alphas;
  std::vector<float> betas;
  for (const GateActivation& each :
       std::span(attrs.activations, attrs.activations + onnx::activations_in(attrs.cell))) {
    const auto* found = std::ranges::find(onnx::activation_names, each.kind, &onnx::ActivationName::kind);
    names.emplace_back(found->name);
    if (found->parameters > 0) alphas.push_back(each.alpha.f32());
    if (found->parameters > 1) betas.push_back(each.beta.f32());
  }
  attributes.push_back({"activations", names});
  if (!alphas.empty()) attributes.push_back({"activation_alpha", alphas});
  if (!betas.empty()) attributes.push_back({"activation_beta", betas});
  return attributes;
}

// `state` [1, batch, width] at the first step, and zeros at each other step of x.
Name at_first_step(Message& message, const Name& state, const Name& x, bool backwards) {
  const Name steps = message.add("Shape", {x}, {{"end", int64_t{1}}});
  const Name others = message.add("Sub", {steps, message.integers({1})});
  const Integers side = backwards ? Integers{1, 0, 0, 0, 0, 0} : Integers{0, 0, 0, 1, 0, 0};
  return message.add("Pad", {state, message.add("Mul", {others, message.integers(side)})});
}

// ONNX has no projection. The state is kept as it is before that, and the weights take the projection in.
// No such state need give the initial one, which therefore joins the input of the first step.
Written write_recurrent(Writer& writer, Value node) {
  Message& message = writer.message;
  const auto& attrs = node.attrs<RecurrentAttrs>();
  const RecurrentOperands<Value> in = ops::recurrent_operands(node);
  const int64_t sums = in.weights.shape()[0];
  const int64_t size = sums / gates_of(attrs.cell);
  const int64_t width = in.weights.shape()[1];
  if (std::isfinite(attrs.memory_clip)) fail(Code::unsupported, "ONNX has no LSTM that clips its memory");
  if (attrs.quantizes_state != 0) {
    writer.warn(
        "standard ONNX has no recurrent layer that rounds its state to 8 bits in each step. The state stays "
        "float, so "
        "results differ by that rounding");
  }
  const Input input = input_behind(writer, in.products);
  Name x = input.tensor;
  Name input_weights =
      input.weights ? for_one_direction(writer, input.weights) : identity_weights(writer, sums, node.dtype());
  Name output = is_zero(in.output) ? "" : for_one_direction(writer, in.output);
  if (in.projection && !output.empty()) {
    const Name first = at_first_step(message, std::exchange(output, ""), x, attrs.backwards != 0);
    x = message.add("Concat", {x, first}, {{"axis", int64_t{2}}});
    input_weights =
        message.add("Concat", {input_weights, for_one_direction(writer, in.weights)}, {{"axis", int64_t{2}}});
  }
  std::vector<Name> inputs = {
      x,
      input_weights,
      for_one_direction(writer, in.projection ? ops::matmul(in.weights, in.projection) : in.weights),
      biases(writer, input.bias, in),
      in.lengths ? writer.stored(in.lengths) : "",
      output,
      is_zero(in.memory) ? "" : for_one_direction(writer, in.memory),
      for_one_direction(writer, in.peepholes)};
  while (inputs.back().empty()) inputs.pop_back();

  constexpr const char* types[] = {"RNN", "GRU", "LSTM"};
  const bool has_memory = attrs.cell == Cell::lstm;
  const Name y = message.add(types[static_cast<size_t>(attrs.cell)], inputs, attributes_of(attrs, size),
                             has_memory ? 3 : 2);
  std::vector<Name> rows = {message.add("Squeeze", {y, message.integers({1})}), y + ".1",
                            y + (has_memory ? ".2" : ".1")};
  for (size_t i = 0; in.projection && i < rows.size(); ++i) {
    if (i < 2) rows[i] = message.add("MatMul", {rows[i], writer.stored(in.projection, {1, 0})});
    if (const int64_t missing = std::max(size, width) - (i < 2 ? width : size); missing > 0)
      rows[i] = message.add("Pad", {rows[i], message.integers({0, 0, 0, 0, 0, missing})});
  }
  return {message.add("Concat", rows, {{"axis", int64_t{0}}}), identity_order(3)};
}

constexpr Lowering recurrent_table[] = {{&ops::recurrent_op, write_recurrent}};

}  // namespace

std::span<const Lowering> recurrent_lowerings() { return recurrent_table; }

}  // namespace sprat::emit

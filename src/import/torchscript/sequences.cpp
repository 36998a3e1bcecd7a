// Attention and recurrent layers.
#include "import/lower/attention.h"
#include "import/lower/recurrent.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

Value linear(Value x, const Item& weights, const Item& bias) {
  return compose(x.graph(), "linear", {x, weights, bias}).tensor();
}

// Attention

// (queries, keys, values, mask, dropout, is_causal, scale, enable_gqa)
Item scaled_dot_product_attention(Arguments& args) {
  const Value queries = args.tensor(0);
  require(queries.rank() >= 2 && args.tensor(1).rank() >= 2, "shape {} holds no sequence", queries.dims());
  if (args.real(4, 0) != 0) fail(Code::unsupported, "it has dropout. Call model.eval() before saving");
  const auto for_each_head = [&](Value x) {
    if (!args.flag(7) || x.rank() != queries.rank() || x.rank() < 3 || x.is_empty()) return x;
    const int axis = x.rank() - 3;
    return compose(args.graph, "repeat_interleave", {x, queries.dims()[axis] / x.dims()[axis], whole(axis)})
        .tensor();
  };
  const Value keys = for_each_head(args.tensor(1));
  Value mask = args.tensor_or_none(3);
  if (args.flag(5)) {
    const Dims square = {queries.dims()[queries.rank() - 2], keys.dims()[keys.rank() - 2]};
    mask = compose(args.graph, "tril", {ops::full(args.graph, {DType::boolean, square}, 1)}).tensor();
  }
  return attention(queries, keys, for_each_head(args.tensor(2)), {args.real(6, usual_scale(queries)), mask})
      .result;
}

// The fused layers' masks hide whatever is not zero. Kind 1 is [batch, keys]; others end in [queries, keys].
Value allowed_by(const Item& mask, const Item& kind) {
  if (mask.is_none()) return {};
  const Value allowed = ~ops::cast(mask.tensor(), DType::boolean);
  return kind.equals(1) && allowed.rank() == 2 ? with_new_axis(with_new_axis(allowed, 1), 1) : allowed;
}

// From `first` on, the arguments are (width, heads, weights, bias, output weights, output bias).
Attended attend(const Arguments& args, size_t first, std::array<Value, 3> sequences, Value allowed) {
  const int64_t width = args.integer(first);
  const int64_t heads = args.integer(first + 1);
  require(width > 0 && width <= max_elements && heads > 0 && width % heads == 0,
          "{} heads do not divide a width of {}", heads, width);
  for (int64_t i = 0; i < 3; ++i) {
    Value& x = sequences[i];
    require(x.rank() == 3, "shape {} is not a batch of sequences", x.dims());
    const auto own = [&](size_t index) {
      return ops::slice_axis(args.tensor(first + index), 0, i * width, width);
    };
    x = ops::transpose(
        ops::reshape(linear(x, own(2), own(3)), {x.dims()[0], x.dims()[1], heads, width / heads}),
        {0, 2, 1, 3});
  }
  Attended attended =
      attention(sequences[0], sequences[1], sequences[2], {usual_scale(sequences[0]), allowed});
  const Value mixed = ops::transpose(attended.result, {0, 2, 1, 3});
  attended.result =
      linear(ops::reshape(mixed, spliced(mixed.dims(), 2, 4, {width})), args[first + 4], args[first + 5]);
  return attended;
}

// (queries, keys, values, six for `attend`, mask, need_weights, average_weights, mask kind)
Item multi_head_attention(Arguments& args) {
  const auto [products, capped, scores, weights, result] =
      attend(args, 3, {args.tensor(0), args.tensor(1), args.tensor(2)}, allowed_by(args[9], args[12]));
  if (!args.flag(10, true)) return Item::List{result, {}};
  return Item::List{result,
                    args.flag(11, true) ? ops::reduce_axes(Reduce::mean, weights, {1}, false) : weights};
}

// (x, six for `attend`, use_gelu, norm_first, epsilon, two norms, two linear layers, mask, mask kind)
Item encoder_layer(Arguments& args) {
  const auto residual = [&](Value x, size_t norm, const auto& block) {
    const auto normalized = [&](Value y) {
      return ops::layer_norm(y, args.tensor(norm), args.tensor(norm + 1), {.epsilon = args.real(9)});
    };
    return args.flag(8) ? x + block(normalized(x)) : normalized(x + block(x));
  };
  const Value attended = residual(args.tensor(0), 10, [&](Value x) {
    return attend(args, 1, {x, x, x}, allowed_by(args[18], args[19])).result;
  });
  return residual(attended, 12, [&](Value x) {
    const Value wide = linear(x, args[14], args[15]);
    return linear(args.flag(7) ? ops::unary(Unary::gelu, wide) : ops::clamp(wide, {.min = 0}), args[16],
                  args[17]);
  });
}

// Recurrent layers

enum class Mode { lstm, gru, tanh, relu };

RecurrentAttrs attrs_of(Mode mode) {
  RecurrentAttrs attrs = recurrent_attrs(mode == Mode::lstm  ? Cell::lstm
                                         : mode == Mode::gru ? Cell::gru
                                                             : Cell::rnn);
  attrs.linear_before_reset = mode == Mode::gru ? 1 : 0;
  if (mode == Mode::relu) attrs.activations[0].kind = ActivationKind::relu;
  return attrs;
}

// PyTorch's gates are input, forget, candidate and output in an LSTM, and reset, update and candidate in a
// GRU.
Value with_gates_in_order(Cell cell, const Item& parameter) {
  if (parameter.is_none()) return {};
  const Value x = parameter.tensor();
  if (cell == Cell::rnn) return x;
  const int64_t count = gates_of(cell);
  require(x.rank() > 0 && x.dims()[0] % count == 0, "shape {} does not divide into {} gates", x.dims(),
          count);
  const Dim size = x.dims()[0] / count;
  std::vector<Value> gates;
  for (const int64_t gate : cell == Cell::lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2})
    gates.push_back(ops::slice_axis(x, 0, gate * size, size));
  return ops::concat(gates, 0);
}

// The parameters are (input weights, state weights, input bias, state bias), and then perhaps a projection.
RecurrentLayer layer_of(Mode mode, const Item::List& parameters, const Item& state) {
  const RecurrentAttrs attrs = attrs_of(mode);
  const auto gates = [&](size_t index) { return with_gates_in_order(attrs.cell, parameters[index]); };
  require(!parameters[0].is_none() && !parameters[1].is_none(), "a recurrent layer has no weights");
  const bool is_lstm = mode == Mode::lstm;
  require(!is_lstm || state.list().size() == 2, "an LSTM's state is two tensors");
  return {gates(0),
          gates(2),
          {.weights = gates(1),
           .bias = gates(3),
           .output = is_lstm ? state.list()[0].tensor() : state.tensor(),
           .memory = is_lstm ? state.list()[1].tensor() : Value(),
           .projection = parameters.size() > 4 ? parameters[4].tensor() : Value()},
          attrs};
}

// (x, state, input weights, state weights, input bias, state bias)
Item step(Mode mode, const Arguments& args, const Item::List& parameters, bool is_quantized) {
  RecurrentLayer layer = layer_of(mode, parameters, args[1]);
  layer.attrs.quantizes_state = is_quantized ? 1 : 0;
  const Recurrence next = recurrent(with_new_axis(args.tensor(0), 0), layer);
  const Value output = without_axis(next.output, 0);
  return mode == Mode::lstm ? Item(Item::List{output, without_axis(next.memory, 0)}) : Item(output);
}

template <Mode Kind>
Item one_step(Arguments& args) {
  return step(Kind, args, {args[2], args[3], args[4], args[5]}, false);
}

// The parameters, from two packed linear layers.
Item::List unpacked(const Item& of_input, const Item& of_state) {
  require(of_input.list().size() > 1 && of_state.list().size() > 1, "packed weights lack their bias");
  return {of_input.list()[0], of_state.list()[0], of_input.list()[1], of_state.list()[1]};
}

bool are_quantized(const Item::List& parameters) {
  return parameters[0].tensor().is(ops::dequantize_op) || parameters[0].tensor().is(ops::dequantize_axis_op);
}

template <Mode Kind>
Item quantized_step(Arguments& args) {
  const Item::List parameters = unpacked(args[2], args[3]);
  return step(Kind, args, parameters, are_quantized(parameters));
}

// (x, state, weights, has_biases, layers, dropout, training, bidirectional, batch_first). `each` has the
// parameters of each direction of each layer.
Item run_layers(Mode mode, const Arguments& args, const std::vector<Item::List>& each, bool is_quantized) {
  if (args.flag(6) && args.real(5) != 0)
    fail(Code::unsupported, "it has dropout. Call model.eval() before saving");
  const int64_t directions = args.flag(7) ? 2 : 1;
  require(args.tensor(0).rank() == 3 && !each.empty() &&
              std::ssize(each) == checked_mul(args.integer(4), directions),
          "the weights and the input {} do not fit {} layers", args.tensor(0).dims(), args.integer(4));
  const auto steps_first = [&](Value y) { return args.flag(8) ? ops::transpose(y, {1, 0, 2}) : y; };

  Value x = steps_first(args.tensor(0));
  std::vector<Value> sides, outputs, memories;
  for (int64_t i = 0; i < std::ssize(each); ++i) {
    RecurrentLayer layer = layer_of(mode, each[i], args[1]);
    layer.attrs.backwards = i % directions;
    layer.attrs.quantizes_state = is_quantized ? 1 : 0;
    for (Value* state : {&layer.operands.output, &layer.operands.memory}) {
      if (*state) *state = ops::slice_axis(*state, 0, i, 1);
    }
    const Recurrence result = recurrent(x, layer);
    sides.push_back(result.outputs);
    outputs.push_back(result.output);
    memories.push_back(result.memory);
    if (std::ssize(sides) == directions) x = ops::concat(std::exchange(sides, {}), 2);
  }
  Item::List results = {steps_first(x), ops::concat(outputs, 0)};
  if (mode == Mode::lstm) results.emplace_back(ops::concat(memories, 0));
  return results;
}

Item::List weights_of_layers(const Arguments& args) {
  if (!args[2].is_list() || args[3].is_list()) fail(Code::unsupported, "packed sequences are not supported");
  return args[2].list();
}

template <Mode Kind>
Item recurrent_layers(Arguments& args) {
  const Item::List all = weights_of_layers(args);
  const int64_t scans = checked_mul(args.integer(4), args.flag(7) ? 2 : 1);
  require(scans > 0 && std::ssize(all) % scans == 0 && std::ssize(all) / scans >= (args.flag(3) ? 4 : 2),
          "{} weights do not fit {} layers", all.size(), args.integer(4));
  std::vector<Item::List> each;
  for (auto next = all.begin(); next != all.end(); next += std::ssize(all) / scans) {
    Item::List& own = each.emplace_back(next, next + std::ssize(all) / scans);
    if (!args.flag(3)) own.insert(own.begin() + 2, 2, Item());
  }
  return run_layers(Kind, args, each, false);
}

// A direction's weights are pickled as (kind, tensors, floats, integers, two packed linear layers).
template <Mode Kind>
Item quantized_layers(Arguments& args) {
  std::vector<Item::List> each;
  for (const Item& packed : weights_of_layers(args)) {
    if (!packed.is_list() || packed.list().size() != 5 || packed.list()[4].list().size() != 2)
      fail(Code::unsupported, "its weights are packed as before PyTorch 1.6. Quantize the model again");
    each.push_back(unpacked(packed.list()[4].list()[0], packed.list()[4].list()[1]));
  }
  return run_layers(Kind, args, each, !each.empty() && are_quantized(each[0]));
}

constexpr Entry sequence_table[] = {
    {"scaled_dot_product_attention", scaled_dot_product_attention, Yields::strided,
     "_ _ _ _ _ _ scale enable_gqa"},
    {"_native_multi_head_attention", multi_head_attention},
    {"_transformer_encoder_layer_fwd", encoder_layer},
    {"lstm", recurrent_layers<Mode::lstm>, Yields::strided},
    {"gru", recurrent_layers<Mode::gru>, Yields::strided},
    {"rnn_tanh", recurrent_layers<Mode::tanh>, Yields::strided},
    {"rnn_relu", recurrent_layers<Mode::relu>, Yields::strided},
    {"lstm_cell", one_step<Mode::lstm>},
    {"gru_cell", one_step<Mode::gru>},
    {"rnn_tanh_cell", one_step<Mode::tanh>},
    {"rnn_relu_cell", one_step<Mode::relu>},
    {"quantized_lstm", quantized_layers<Mode::lstm>, Yields::strided, "_ _ _ _ _ _ _ _ _ dtype use_dynamic"},
    {"quantized_gru", quantized_layers<Mode::gru>, Yields::strided},
    {"quantized::quantized_lstm_cell_dynamic", quantized_step<Mode::lstm>},
    {"quantized::quantized_gru_cell_dynamic", quantized_step<Mode::gru>},
    {"quantized::quantized_rnn_tanh_cell_dynamic", quantized_step<Mode::tanh>},
    {"quantized::quantized_rnn_relu_cell_dynamic", quantized_step<Mode::relu>},
};

}  // namespace

std::span<const Entry> sequence_entries() { return sequence_table; }

}  // namespace sprat::torchscript

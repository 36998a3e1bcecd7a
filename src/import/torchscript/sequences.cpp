// Attention and recurrent layers.
#include <cmath>

#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;

Value linear(Value x, const Item& weights, const Item& bias) {
  return compose(x.graph(), "linear", {x, weights, bias}).tensor();
}

// One of `count` equal parts of the last axis.
Value part(Value x, int64_t index, int64_t count) {
  require(x.rank() > 0 && x.dims().back() % count == 0, "shape {} does not divide into {} parts", x.dims(),
          count);
  const Dim size = x.dims().back() / count;
  return ops::slice_axis(x, x.rank() - 1, index * size, size);
}

// Attention

// A boolean mask is true where a query may look; any other is added to the scores.
Value attention_weights(Value queries, Value keys, Value mask, double scale) {
  Value scores = ops::matmul(queries, keys, true) * scale;
  if (mask && mask.dtype() == DType::boolean) {
    mask = ops::where(mask, number_like(scores, 0), number_like(scores, -HUGE_VAL));
  }
  if (mask) scores = scores + ops::cast(mask, scores.dtype());
  return ops::softmax(scores, scores.rank() - 1, {.zero_masked_rows = 1});
}

double usual_scale(Value queries) {
  return 1 / std::sqrt(static_cast<double>(queries.dims().back().pinned()));
}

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
  return ops::matmul(attention_weights(queries, keys, mask, args.real(6, usual_scale(queries))),
                     for_each_head(args.tensor(2)));
}

// The fused layers' masks hide whatever is not zero. Kind 1 is [batch, keys]; others end in [queries, keys].
Value allowed_by(const Item& mask, const Item& kind) {
  if (mask.is_none()) return {};
  const Value allowed = ~ops::cast(mask.tensor(), DType::boolean);
  return kind.equals(1) && allowed.rank() == 2 ? with_new_axis(with_new_axis(allowed, 1), 1) : allowed;
}

struct Attended {
  Value result;
  Value weights;
};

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
  const Value weights = attention_weights(sequences[0], sequences[1], allowed, usual_scale(sequences[0]));
  const Value mixed = ops::transpose(ops::matmul(weights, sequences[2]), {0, 2, 1, 3});
  return {linear(ops::reshape(mixed, spliced(mixed.dims(), 2, 4, {width})), args[first + 4], args[first + 5]),
          weights};
}

// (queries, keys, values, six for `attend`, mask, need_weights, average_weights, mask kind)
Item multi_head_attention(Arguments& args) {
  const auto [result, weights] =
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

enum class Cell { lstm, gru, tanh, relu };

struct Hidden {
  Value output;
  Value memory;  // Only an LSTM has it.
};

// `given` and `kept` are the input and the last output, each after its own linear layer.
Hidden advance(Cell cell, Value given, Value kept, const Hidden& last) {
  const auto sigmoid = [](Value x) { return ops::unary(Unary::sigmoid, x); };
  const auto tanh = [](Value x) { return ops::unary(Unary::tanh, x); };
  if (cell == Cell::gru) {
    const auto gate = [&](int64_t index) { return sigmoid(part(given, index, 3) + part(kept, index, 3)); };
    const Value fresh = tanh(part(given, 2, 3) + gate(0) * part(kept, 2, 3));
    return {fresh + gate(1) * (last.output - fresh)};
  }
  const Value sum = given + kept;
  if (cell != Cell::lstm) return {cell == Cell::tanh ? tanh(sum) : ops::clamp(sum, {.min = 0})};
  const Value memory =
      sigmoid(part(sum, 1, 4)) * last.memory + sigmoid(part(sum, 0, 4)) * tanh(part(sum, 2, 4));
  return {sigmoid(part(sum, 3, 4)) * tanh(memory), memory};
}

Hidden hidden_in(Cell cell, const Item& state) {
  if (cell != Cell::lstm) return {state.tensor()};
  require(state.list().size() == 2, "an LSTM's state is two tensors");
  return {state.list()[0].tensor(), state.list()[1].tensor()};
}

// (x, state, input weights, state weights, input bias, state bias)
template <Cell Kind>
Item one_step(Arguments& args) {
  const Hidden last = hidden_in(Kind, args[1]);
  const Hidden next =
      advance(Kind, linear(args.tensor(0), args[2], args[4]), linear(last.output, args[3], args[5]), last);
  return Kind == Cell::lstm ? Item(Item::List{next.output, next.memory}) : Item(next.output);
}

// One direction of one layer, over [steps, batch, features]. The weights are as `one_step` takes them, and
// then perhaps a projection. Leaves the last state in `state`.
Value scan(Cell cell, Value x, const Item::List& weights, bool backwards, Hidden& state) {
  const Value given = linear(x, weights[0], weights[2]);
  const int64_t steps = x.shape()[0];
  std::vector<Value> outputs;
  for (int64_t i = 0; i < steps; ++i) {
    const Value now = ops::slice_axis(given, 0, backwards ? steps - 1 - i : i, 1);
    state = advance(cell, now, linear(state.output, weights[1], weights[3]), state);
    if (weights.size() > 4) state.output = linear(state.output, weights[4], {});
    outputs.push_back(state.output);
  }
  if (backwards) std::ranges::reverse(outputs);
  return ops::concat(outputs, 0);
}

// (x, state, weights, has_biases, layers, dropout, training, bidirectional, batch_first)
template <Cell Kind>
Item recurrent(Arguments& args) {
  if (!args[2].is_list() || args[3].is_list()) fail(Code::unsupported, "packed sequences are not supported");
  if (args.flag(6) && args.real(5) != 0)
    fail(Code::unsupported, "it has dropout. Call model.eval() before saving");
  const Item::List all = args[2].list();
  const int64_t directions = args.flag(7) ? 2 : 1;
  const int64_t scans = checked_mul(args.integer(4), directions);
  require(args.tensor(0).rank() == 3 && scans > 0 && std::ssize(all) % scans == 0 &&
              std::ssize(all) / scans >= (args.flag(3) ? 4 : 2),
          "{} weights and the input {} do not fit {} layers", all.size(), args.tensor(0).shape(),
          args.integer(4));
  const int64_t each = std::ssize(all) / scans;
  const Hidden initial = hidden_in(Kind, args[1]);
  const auto steps_first = [&](Value y) { return args.flag(8) ? ops::transpose(y, {1, 0, 2}) : y; };

  Value x = steps_first(args.tensor(0));
  std::vector<Value> sides, outputs, memories;
  for (int64_t i = 0; i < scans; ++i) {
    Item::List weights(all.begin() + i * each, all.begin() + (i + 1) * each);
    if (!args.flag(3)) weights.insert(weights.begin() + 2, 2, Item());
    Hidden state = {ops::slice_axis(initial.output, 0, i, 1),
                    initial.memory ? ops::slice_axis(initial.memory, 0, i, 1) : Value()};
    sides.push_back(scan(Kind, x, weights, i % directions == 1, state));
    outputs.push_back(state.output);
    memories.push_back(state.memory);
    if (std::ssize(sides) == directions) x = ops::concat(std::exchange(sides, {}), 2);
  }
  Item::List results = {steps_first(x), ops::concat(outputs, 0)};
  if (Kind == Cell::lstm) results.emplace_back(ops::concat(memories, 0));
  return results;
}

constexpr Entry sequence_table[] = {
    {"scaled_dot_product_attention", scaled_dot_product_attention, Yields::strided,
     "_ _ _ _ _ _ scale enable_gqa"},
    {"_native_multi_head_attention", multi_head_attention},
    {"_transformer_encoder_layer_fwd", encoder_layer},
    {"lstm", recurrent<Cell::lstm>, Yields::strided},
    {"gru", recurrent<Cell::gru>, Yields::strided},
    {"rnn_tanh", recurrent<Cell::tanh>, Yields::strided},
    {"rnn_relu", recurrent<Cell::relu>, Yields::strided},
    {"lstm_cell", one_step<Cell::lstm>},
    {"gru_cell", one_step<Cell::gru>},
};

}  // namespace

std::span<const Entry> sequence_entries() { return sequence_table; }

}  // namespace sprat::torchscript

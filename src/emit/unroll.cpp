#include "emit/unroll.h"

#include <algorithm>
#include <map>

#include "ops/recurrent.h"
#include "passes/rewrite.h"

namespace sprat::emit {
namespace {

Value add(Value a, Value b) { return ops::binary(Binary::add, a, b); }
Value subtract(Value a, Value b) { return ops::binary(Binary::subtract, a, b); }
Value multiply(Value a, Value b) { return ops::binary(Binary::multiply, a, b); }
Value number_like(Value x, double number) { return ops::full(x.graph(), {x.dtype(), {1, 1}}, number); }

Value activate(const GateActivation& activation, Value x) {
  const double alpha = activation.alpha;
  switch (activation.kind) {
    case ActivationKind::sigmoid:
      return ops::unary(Unary::sigmoid, x);
    case ActivationKind::tanh:
      return ops::unary(Unary::tanh, x);
    case ActivationKind::relu:
      return ops::clamp(x, {.min = 0});
    case ActivationKind::leaky_relu:
      return ops::unary(Unary::leaky_relu, x, alpha);
    case ActivationKind::thresholded_relu:
      return ops::where(ops::binary(Binary::greater, x, alpha), x, number_like(x, 0));
    case ActivationKind::elu:
      return ops::unary(Unary::elu, x, alpha, 1);
    case ActivationKind::hard_sigmoid:
      return ops::clamp(add(multiply(x, number_like(x, alpha)), number_like(x, activation.beta)), {0, 1});
    case ActivationKind::softsign:
      return ops::binary(Binary::divide, x, add(ops::unary(Unary::abs, x), number_like(x, 1)));
    case ActivationKind::softplus:
      break;
  }
  const Value small = ops::unary(Unary::exp, ops::unary(Unary::neg, ops::unary(Unary::abs, x)));
  return add(ops::clamp(x, {.min = 0}), ops::unary(Unary::log1p, small));
}

class Unroller {
 public:
  explicit Unroller(Value node)
      : attrs_(node.attrs<RecurrentAttrs>()),
        in_(ops::recurrent_operands(node)),
        size_(in_.weights.shape()[0] / gates_of(attrs_.cell)) {}

  // The rows of the node's result, each [batch, its own size].
  std::vector<Value> rows() {
    const Shape& shape = in_.products.shape();
    const auto zeros = [&](int64_t size) {
      return ops::full(in_.products.graph(), {in_.products.dtype(), {shape[1], size}}, 0);
    };
    const Value nothing = zeros(in_.weights.shape()[1]);
    output_ = in_.output ? in_.output : nothing;
    memory_ = in_.memory ? in_.memory : zeros(size_);
    std::vector<Value> rows(static_cast<size_t>(shape[0]));
    for (int64_t done = 0; done < shape[0]; ++done) {
      const int64_t time = attrs_.backwards != 0 ? shape[0] - 1 - done : done;
      const Value last_output = output_;
      const Value last_memory = memory_;
      step(ops::reshape(ops::slice_axis(in_.products, 0, time, 1), {shape[1], shape[2]}));
      rows[time] = while_active(time, output_, nothing);
      output_ = while_active(time, output_, last_output);
      memory_ = while_active(time, memory_, last_memory);
    }
    rows.push_back(while_active(0, output_, nothing));
    rows.push_back(attrs_.cell == Cell::lstm ? while_active(0, memory_, nothing) : rows.back());
    return rows;
  }

 private:
  Value while_active(int64_t time, Value active, Value otherwise) const {
    if (!in_.lengths) return active;
    const Value lengths = ops::reshape(in_.lengths, {in_.lengths.elements(), 1});
    return ops::where(ops::binary(Binary::greater, lengths, time), active, otherwise);
  }

  Value part(Value all, int64_t first, int64_t count = 1) const {
    return ops::slice_axis(all, all.rank() - 1, first * size_, count * size_);
  }
  Value recalled(Value state, int64_t first, int64_t count) const {
    return ops::linear(state, {ops::slice_axis(in_.weights, 0, first * size_, count * size_),
                               in_.bias ? part(in_.bias, first, count) : Value()});
  }
  Value bounded(int which, Value x) const {
    return activate(attrs_.activations[which], ops::clamp(x, {-attrs_.clip, attrs_.clip}));
  }

  void gru_step(Value x) {
    const Value gates = bounded(0, add(part(x, 0, 2), recalled(output_, 0, 2)));
    const Value update = part(gates, 0);
    const Value reset = part(gates, 1);
    const Value kept = attrs_.linear_before_reset != 0 ? multiply(reset, recalled(output_, 2, 1))
                                                       : recalled(multiply(reset, output_), 2, 1);
    const Value candidate = bounded(1, add(part(x, 2), kept));
    // The shorter form would lose the state beside a huge candidate, which tanh cannot give.
    output_ = attrs_.activations[1].kind == ActivationKind::tanh
                  ? add(candidate, multiply(update, subtract(output_, candidate)))
                  : add(multiply(subtract(number_like(x, 1), update), candidate), multiply(update, output_));
  }

  void lstm_step(Value x) {
    const Value sums = add(x, recalled(output_, 0, 4));
    const Value together = bounded(0, part(sums, 0, 3));
    const auto gate = [&](int64_t which) {
      if (!in_.peepholes) return part(together, which);
      return bounded(0, add(part(sums, which), multiply(part(in_.peepholes, which), memory_)));
    };
    const Value input = gate(0);
    const Value forget = attrs_.input_forget != 0 ? subtract(number_like(x, 1), input) : gate(2);
    memory_ = add(multiply(forget, memory_), multiply(input, bounded(1, part(sums, 3))));
    memory_ = ops::clamp(memory_, {-attrs_.memory_clip, attrs_.memory_clip});
    output_ = multiply(gate(1), activate(attrs_.activations[2], memory_));
    if (in_.projection) output_ = ops::linear(output_, {in_.projection});
  }

  void step(Value x) {
    if (attrs_.cell == Cell::lstm) return lstm_step(x);
    if (attrs_.cell == Cell::gru) return gru_step(x);
    output_ = bounded(0, add(x, recalled(output_, 0, 1)));
  }

  const RecurrentAttrs& attrs_;
  RecurrentOperands<Value> in_;
  int64_t size_;
  Value output_;
  Value memory_;
};

}  // namespace

// Importers only cut whole rows from the result. Replacing the cuts keeps the other rows out of memory.
void unroll_recurrent_layers(Graph& graph) {
  std::map<size_t, std::vector<Value>> unrolled;
  passes::rewrite(graph, [&](Value cut) -> Value {
    if (!cut.is(ops::slice_op) || !cut.input(0).is(ops::recurrent_op) || cut.is_empty()) return {};
    const Value node = cut.input(0);
    // No such target quantizes a state as it runs, so this is left to be refused.
    if (node.attrs<RecurrentAttrs>().quantizes_state != 0) return {};
    std::vector<Value>& rows = unrolled[node->id];
    if (rows.empty()) rows = Unroller(node).rows();
    const auto first = rows.begin() + ops::starts_of(cut)[0].pinned();
    std::vector<Value> parts(first, first + cut.shape()[0]);
    for (Value& part : parts) part = ops::with_rank(part, 3);
    return ops::concat(parts, 0);
  });
}

}  // namespace sprat::emit

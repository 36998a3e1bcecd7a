// Exporters spell activations, norms and softmax in elementary operators. This pass finds them again.
// `simplify` has put constants second, and `fold_clamps` has made clamps the bounds of the sums before them.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

// Files hold constants as float32, some with few digits.
bool is_about(std::optional<double> value, double expected) {
  return value && std::fabs(*value - expected) <= 1e-5 * std::fabs(expected);
}

// A value as a constant times other values, however the multiplications were grouped.
class Product {
 public:
  explicit Product(Value value) { take(value, 0); }

  // Whether it is `coefficient` times `count` factors.
  bool is(double coefficient, size_t count) const {
    return factors_.size() == count && is_about(coefficient_, coefficient);
  }
  bool is_power_of(Value x, double coefficient, size_t exponent) const {
    return is(coefficient, exponent) && std::ranges::count(factors_, x) == std::ssize(factors_);
  }
  Value operator[](size_t index) const { return factors_[index]; }

 private:
  void take(Value value, int depth) {
    constexpr int deepest = 4;
    const std::optional<double> scalar = scalar_of(value);
    const bool opens = depth == 0 || (depth < deepest && has_one_reader(value));
    if (scalar) {
      coefficient_ *= *scalar;
    } else if (opens && (is_binary(value, Binary::multiply) || is_unary(value, Unary::square))) {
      take(value.input(0), depth + 1);
      take(value->inputs.back(), depth + 1);
    } else if (opens && is_binary(value, Binary::divide) && scalar_of(value.input(1))) {
      coefficient_ /= *scalar_of(value.input(1));
      take(value.input(0), depth + 1);
    } else {
      factors_.push_back(value);
    }
  }

  double coefficient_ = 1;
  std::vector<Value> factors_;
};

// The x of clamp(x + term, 0, top), or none.
Value ramp_input(Value value, double term, double top) {
  if (!value.is(ops::binary_op)) return {};
  const auto& [kind, bounds] = value.attrs<BinaryAttrs>();
  const bool matches =
      kind == Binary::add && bounds.min == 0 && bounds.max == top && scalar_of(value.input(1)) == term;
  return matches ? value.input(0) : Value();
}

// The t of 1 + function(t), or none.
Value one_plus(Value value, Unary function) {
  const bool matches =
      is_binary(value, Binary::add) && scalar_of(value.input(1)) == 1.0 && is_unary(value.input(0), function);
  return matches ? value.input(0).input(0) : Value();
}

// sqrt(2 / pi) * (x + 0.044715 x^3).
bool is_gelu_polynomial(Value value, Value x) {
  const Product outer(value);
  if (!outer.is(std::numbers::sqrt2 * std::numbers::inv_sqrtpi, 1) || !is_binary(outer[0], Binary::add)) {
    return false;
  }
  const size_t linear = outer[0].input(0) == x ? 0 : 1;
  return outer[0].input(linear) == x && Product(outer[0].input(1 - linear)).is_power_of(x, 0.044715, 3);
}

// The function that is `product`, given that its two factors are x and `gate`.
std::optional<Unary> gated_function(const Product& product, Value x, Value gate) {
  if (product.is(1, 2) && gate.is(ops::unary_op) && gate.input(0) == x) {
    if (is_unary(gate, Unary::sigmoid)) return Unary::silu;
    if (is_unary(gate, Unary::hardsigmoid)) return Unary::hardswish;
  }
  if (product.is(1.0 / 6, 2) && ramp_input(gate, 3, 6) == x) return Unary::hardswish;
  if (!product.is(0.5, 2)) return std::nullopt;
  if (const Value t = one_plus(gate, Unary::erf);
      t && Product(t).is_power_of(x, std::numbers::sqrt2 / 2, 1)) {
    return Unary::gelu;
  }
  if (const Value t = one_plus(gate, Unary::tanh); t && is_gelu_polynomial(t, x)) return Unary::gelu_tanh;
  return std::nullopt;
}

// A function of codes is left in pieces: its table then has the roundings that the file asks for.
Value activation(Unary kind, Value x, Value node) {
  return x.is(ops::dequantize_op) || x.open_type() != node.open_type() ? Value() : ops::unary(kind, x);
}

Value find_activation(Value node) {
  if (const Value scaled = ramp_input(node, 0.5, 1)) {
    const Product product(scaled);
    return product.is(1.0 / 6, 1) ? activation(Unary::hardsigmoid, product[0], node) : Value();
  }
  const Product product(node);
  if (product.is(1.0 / 6, 1)) {
    const Value x = ramp_input(product[0], 3, 6);
    return x ? activation(Unary::hardsigmoid, x, node) : Value();
  }
  if (!product.is(1, 2) && !product.is(0.5, 2) && !product.is(1.0 / 6, 2)) return {};
  for (const size_t i : {0, 1}) {
    if (const auto kind = gated_function(product, product[i], product[1 - i])) {
      return activation(*kind, product[i], node);
    }
  }
  return {};
}

// The operand of a reduction of this kind along the last axis, or none.
Value reduced_rows(Value value, Reduce kind) {
  if (!value.is(ops::reduce_op)) return {};
  const auto& attrs = value.attrs<ReduceAttrs>();
  const bool matches = attrs.kind == kind && attrs.last == value.rank() && attrs.first == attrs.last - 1;
  return matches ? value.input(0) : Value();
}

// The x of x - reduction(x), or none.
Value less_its_own(Value value, Reduce kind) {
  const bool matches =
      is_binary(value, Binary::subtract) && reduced_rows(value.input(1), kind) == value.input(0);
  return matches ? value.input(0) : Value();
}

// x over the root of `sum`, if that is mean(x^2) + epsilon.
Value norm_of(Value x, Value sum) {
  if (!is_binary(sum, Binary::add)) return {};
  const std::optional<double> epsilon = scalar_of(sum.input(1));
  const Value squares = reduced_rows(sum.input(0), Reduce::mean);
  if (!epsilon || !squares || !is_unary(squares, Unary::square) || squares.input(0) != x ||
      sum.dims() != sum.input(0).dims()) {
    return {};
  }
  const Value uncentred = less_its_own(x, Reduce::mean);
  return ops::layer_norm(uncentred ? uncentred : x, {}, {}, {*epsilon, uncentred ? 0 : 1});
}

// The x of 1 / sqrt(x) in any spelling, or none.
Value under_reciprocal_root(Value value) {
  if (is_unary(value, Unary::rsqrt)) return value.input(0);
  const bool inverts = is_unary(value, Unary::reciprocal) ||
                       (is_binary(value, Binary::divide) && scalar_of(value.input(0)) == 1.0);
  const Value root = inverts ? value->inputs.back() : Value();
  return root && is_unary(root, Unary::sqrt) && root.dims() == value.dims() ? root.input(0) : Value();
}

Value find_norm(Value node) {
  if (is_binary(node, Binary::divide) && is_unary(node.input(1), Unary::sqrt)) {
    return norm_of(node.input(0), node.input(1).input(0));
  }
  if (!is_binary(node, Binary::multiply)) return {};
  const size_t root = under_reciprocal_root(node.input(0)) ? 0 : 1;
  const Value sum = under_reciprocal_root(node.input(root));
  return sum ? norm_of(node.input(1 - root), sum) : Value();
}

Value find_softmax(Value node) {
  const Value powers = node.input(0);
  if (!is_binary(node, Binary::divide) || !is_unary(powers, Unary::exp) ||
      reduced_rows(node.input(1), Reduce::sum) != powers) {
    return {};
  }
  const Value x = less_its_own(powers.input(0), Reduce::max);
  return x ? ops::softmax(x, x.rank() - 1) : Value();
}

// PyTorch's attention: where(not any(not (x == -inf)), 0, softmax(x)).
Value find_masked_softmax(Value node) {
  const Value softmax = node.input(2);
  const auto negated = [](Value value) {
    return value && is_unary(value, Unary::logical_not) ? value.input(0) : Value();
  };
  if (!softmax.is(ops::softmax_op) || softmax.attrs<SoftmaxAttrs>().log != 0 ||
      softmax.open_type() != node.open_type() || scalar_of(node.input(1)) != 0.0 || !negated(node.input(0))) {
    return {};
  }
  const Value masked = negated(reduced_rows(negated(node.input(0)), Reduce::max));
  if (!masked || !is_binary(masked, Binary::equal) || masked.input(0) != softmax.input(0) ||
      masked.dims() != node.dims() || scalar_of(masked.input(1)) != double{Bounds().min}) {
    return {};
  }
  return with_attrs(softmax, SoftmaxAttrs{.zero_masked_rows = 1});
}

Value find_function(Value node) {
  if (node.dtype() != DType::float32) return {};
  if (node.is(ops::where_op)) return find_masked_softmax(node);
  if (!node.is(ops::binary_op)) return {};
  if (const Value norm = find_norm(node)) return norm;
  if (const Value softmax = find_softmax(node)) return softmax;
  return find_activation(node);
}

}  // namespace

bool recognise_functions(Graph& graph) { return rewrite(graph, find_function); }

}  // namespace sprat::passes

#include <numbers>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/portable_math.h"

namespace sprat {
namespace {

double sigmoid(double x) { return 1 / (1 + portable::exp(-x)); }
double relu6(double x) { return Clamp<double>(0, 6)(x); }

double gelu_tanh(double x) {
  return x * sigmoid(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x));
}

double apply(const UnaryAttrs& attrs, double x) {
  // clang-format off
  switch (attrs.kind) {
    case Unary::clamp: return Clamp<double>(attrs.alpha, attrs.beta)(x);
    case Unary::abs: return std::fabs(x);
    case Unary::neg: return -x;
    case Unary::sign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case Unary::square: return x * x;
    case Unary::ceil: return std::ceil(x);
    case Unary::floor: return std::floor(x);
    case Unary::round: return std::rint(x);
    case Unary::trunc: return std::trunc(x);
    case Unary::is_nan: return std::isnan(x) ? 1 : 0;
    case Unary::is_inf: return std::isinf(x) ? 1 : 0;
    case Unary::logical_not: return x == 0 ? 1 : 0;
    case Unary::bitwise_not: break;
    case Unary::sigmoid: return sigmoid(x);
    case Unary::tanh: return portable::tanh(x);
    case Unary::silu: return x * sigmoid(x);
    case Unary::hardswish: return x * relu6(x + 3) / 6;
    case Unary::hardsigmoid: return relu6(x + 3) / 6;
    case Unary::gelu: return x / 2 * (1 + portable::erf(x / std::numbers::sqrt2));
    case Unary::gelu_tanh: return gelu_tanh(x);
    case Unary::leaky_relu: return x > 0 ? x : attrs.alpha * x;
    case Unary::elu: return x > 0 ? x : attrs.alpha * portable::expm1(attrs.beta * x);
    case Unary::reciprocal: return 1 / x;
    case Unary::sqrt: return std::sqrt(x);
    case Unary::rsqrt: return 1 / std::sqrt(x);
    case Unary::exp: return portable::exp(x);
    case Unary::expm1: return portable::expm1(x);
    case Unary::log: return portable::log(x);
    case Unary::log1p: return portable::log1p(x);
    case Unary::erf: return portable::erf(x);
    case Unary::log2: return std::log2(x);
    case Unary::log10: return std::log10(x);
    case Unary::sin: return std::sin(x);
    case Unary::cos: return std::cos(x);
    case Unary::tan: return std::tan(x);
    case Unary::asin: return std::asin(x);
    case Unary::acos: return std::acos(x);
    case Unary::atan: return std::atan(x);
    case Unary::sinh: return std::sinh(x);
    case Unary::cosh: return std::cosh(x);
    case Unary::asinh: return std::asinh(x);
    case Unary::acosh: return std::acosh(x);
    case Unary::atanh: return std::atanh(x);
  }
  // clang-format on
  return x;
}

template <class T>
T apply(const UnaryAttrs& attrs, T x) {
  const T negated = times(x, static_cast<T>(-1));
  // clang-format off
  switch (attrs.kind) {
    case Unary::clamp: return Clamp<T>(Bounds{attrs.alpha, attrs.beta})(x);
    case Unary::abs: return x > 0 ? x : negated;
    case Unary::neg: return negated;
    case Unary::sign: return x > 0 ? 1 : std::max(x, static_cast<T>(std::is_signed_v<T> ? -1 : 0));
    case Unary::square: return times(x, x);
    case Unary::is_nan: case Unary::is_inf: return 0;
    case Unary::logical_not: return x == 0 ? 1 : 0;
    case Unary::bitwise_not: return ~x;
    default: return x;
  }
  // clang-format on
}

Status run_unary(const Call& call) {
  const auto& attrs = call.attrs<UnaryAttrs>();
  with_wide_type(call.in[0].dtype, [&]<class T>(T) {
    map_elements<T>(call.in[0], call.out, 0, call.out.elements(),
                    [&](int64_t, T x) { return apply(attrs, x); });
  });
  return Status::ok;
}

Status run_cast(const Call& call) {
  with_wide_type(call.in[0].dtype, [&]<class T>(T) {
    map_elements<T>(call.in[0], call.out, 0, call.out.elements(), [](int64_t, T x) { return x; });
  });
  return Status::ok;
}

std::string describe_unary(const Node& node) {
  const auto& attrs = node.attrs<UnaryAttrs>();
  if (attrs.alpha == 0 && attrs.beta == 0) return name_of(attrs.kind);
  return fmt::format("{} [{:g}, {:g}]", name_of(attrs.kind), double{attrs.alpha}, double{attrs.beta});
}

}  // namespace

const char* name_of(Unary kind) {
  constexpr const char* names[] = {
      "clamp",     "abs",         "neg",    "sign",        "square",      "ceil",    "floor",      "round",
      "trunc",     "is_nan",      "is_inf", "logical_not", "bitwise_not", "sigmoid", "tanh",       "silu",
      "hardswish", "hardsigmoid", "gelu",   "gelu_tanh",   "leaky_relu",  "elu",     "reciprocal", "sqrt",
      "rsqrt",     "exp",         "expm1",  "log",         "log2",        "log10",   "log1p",      "erf",
      "sin",       "cos",         "tan",    "asin",        "acos",        "atan",    "sinh",       "cosh",
      "asinh",     "acosh",       "atanh"};
  static_assert(std::size(names) == static_cast<size_t>(Unary::atanh) + 1);
  return names[static_cast<size_t>(kind)];
}

bool is_reproducible(Unary kind) { return kind < Unary::sin && kind != Unary::log2 && kind != Unary::log10; }

namespace ops {

constinit const Op unary_op{.name = "unary", .reference = run_unary, .describe = describe_unary};
constinit const Op cast_op{.name = "cast", .reference = run_cast};

Value unary(Unary kind, Value x, double alpha, double beta) {
  require_whole_bytes(name_of(kind), x);
  if (kind >= Unary::sigmoid) require_float(name_of(kind), x);
  if (kind == Unary::bitwise_not) {
    require(!is_float(x.dtype()), "bitwise_not needs integers, not {}", x.dtype());
    if (x.dtype() == DType::boolean) kind = Unary::logical_not;
  }
  if (kind == Unary::clamp) {
    if (std::isnan(alpha) || std::isnan(beta)) {
      return binary(Binary::add, x, std::numeric_limits<double>::quiet_NaN());
    }
    // Ordered bounds can be fused into a layer, and give the same result.
    alpha = std::min(alpha, beta);
  }
  const bool tests = kind >= Unary::is_nan && kind <= Unary::logical_not;
  return x.graph().add(unary_op, {x}, {tests ? DType::boolean : x.dtype(), x.dims()},
                       UnaryAttrs{kind, alpha, beta});
}

Value clamp(Value x, const Bounds& bounds) {
  return bounds.unbounded() ? retag(x, {}) : unary(Unary::clamp, x, bounds.min, bounds.max);
}

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? retag(x, {}) : x.graph().add(cast_op, {x}, {dtype, x.dims()}, CastAttrs{0});
}

Value narrow(Value x, DType dtype) {
  if (x.dtype() == dtype || !is_float(dtype)) return cast(x, dtype);
  return x.graph().add(cast_op, {x}, {dtype, x.dims()}, CastAttrs{1});
}

}  // namespace ops
}  // namespace sprat

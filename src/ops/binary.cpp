#include "base/failure.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/generate.h"
#include "ops/layout.h"

namespace sprat {
namespace {

bool divides(Binary kind) { return kind >= Binary::divide && kind <= Binary::remainder; }

// Python's rule, which stays exact where floor(a / b) would round up to an integer.
double floor_divide(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

template <class T>
T with_sign_of_divisor(T rest, T b) {
  if constexpr (std::is_signed_v<T>) return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  return rest;
}

template <class T>
T integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  T power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base = times(base, base)) {
    if ((bits & 1) != 0) power = times(power, base);
  }
  return power;
}

double apply_rare(Binary kind, DType dtype, double a, double b) {
  // clang-format off
  switch (kind) {
    case Binary::trunc_divide: return std::trunc(dtype == DType::float64 ? a / b : static_cast<float>(a / b));
    case Binary::floor_divide: return floor_divide(a, b);
    case Binary::fmod: return std::fmod(a, b);
    case Binary::remainder: return with_sign_of_divisor(std::fmod(a, b), b);
    case Binary::pow: return std::pow(a, b);
    case Binary::atan2: return std::atan2(a, b);
    default: return a / b;
  }
  // clang-format on
}

template <class T>
T apply_rare(Binary kind, DType dtype, T a, T b) {
  // The lowest integer over -1 would trap.
  const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
  const T quotient = negates || !divides(kind) ? times(a, b) : a / b;
  const T rest = negates || !divides(kind) ? 0 : a % b;
  const bool shifts_out = static_cast<uint64_t>(b) >= static_cast<uint64_t>(bit_width(dtype));
  // clang-format off
  switch (kind) {
    case Binary::floor_divide: return with_sign_of_divisor(rest, b) == rest ? quotient : quotient - 1;
    case Binary::fmod: return rest;
    case Binary::remainder: return with_sign_of_divisor(rest, b);
    case Binary::pow: return integer_power(a, b);
    case Binary::bitwise_and: return a & b;
    case Binary::bitwise_or: return a | b;
    case Binary::bitwise_xor: return a ^ b;
    case Binary::shift_left: return shifts_out ? 0 : a << b;
    case Binary::shift_right: return shifts_out ? a >> 63 >> 1 : a >> b;
    default: return quotient;
  }
  // clang-format on
}

// Leaves the results in `a`.
template <class T>
void apply(Binary kind, DType dtype, int64_t count, T* a, const T* b) {
  const auto each = [&](const auto& rule) {
    for (int64_t i = 0; i < count; ++i) a[i] = static_cast<T>(rule(a[i], b[i]));
  };
  // clang-format off
  switch (kind) {
    case Binary::add: return each([](T x, T y) { return plus(x, y); });
    case Binary::subtract: return each([](T x, T y) { return plus(x, times(y, static_cast<T>(-1))); });
    case Binary::multiply: return each([](T x, T y) { return times(x, y); });
    case Binary::minimum: return each([](T x, T y) { return x < y || is_nan(x) ? x : y; });
    case Binary::maximum: return each([](T x, T y) { return x > y || is_nan(x) ? x : y; });
    case Binary::prelu: return each([](T x, T y) { return x > 0 ? x : times(x, y); });
    case Binary::equal: return each([](T x, T y) { return x == y; });
    case Binary::not_equal: return each([](T x, T y) { return x != y; });
    case Binary::less: return each([](T x, T y) { return x < y; });
    case Binary::less_equal: return each([](T x, T y) { return x <= y; });
    case Binary::greater: return each([](T x, T y) { return x > y; });
    case Binary::greater_equal: return each([](T x, T y) { return x >= y; });
    default: return each([&](T x, T y) { return apply_rare(kind, dtype, x, y); });
  }
  // clang-format on
}

Status run_binary(const Call& call) {
  const auto& attrs = call.attrs<BinaryAttrs>();
  const TensorView& left = call.in[0];
  const TensorView& right = call.in[1];
  return with_wide_type(left.dtype, [&]<class T>(T) {
    const Clamp<T> clamp(attrs.bounds);
    T a[block_size];
    T b[block_size];
    Runs runs(call.out.shape, {broadcast_strides(left.shape), broadcast_strides(right.shape)}, block_size);
    while (runs.next()) {
      const int64_t count = runs.size();
      load(left, runs.offset(0), runs.stride(0), count, a);
      load(right, runs.offset(1), runs.stride(1), count, b);
      if (std::is_integral_v<T> && divides(attrs.kind) && std::count(b, b + count, 0) > 0) {
        return Status::division_by_zero;
      }
      apply(attrs.kind, left.dtype, count, a, b);
      if (!attrs.bounds.unbounded()) std::transform(a, a + count, a, clamp);
      store(call.out, runs.position(), 1, count, a);
    }
    return Status::ok;
  });
}

Status run_where(const Call& call) {
  const auto size = static_cast<int64_t>(byte_size(call.out.dtype));
  Runs runs(call.out.shape, {broadcast_strides(call.in[0].shape), broadcast_strides(call.in[1].shape),
                             broadcast_strides(call.in[2].shape)});
  while (runs.next()) {
    for (int64_t i = 0; i < runs.size(); ++i) {
      const int chosen = call.in[0].as<uint8_t>()[runs.offset(0) + i * runs.stride(0)] != 0 ? 1 : 2;
      std::memcpy(call.out.as<std::byte>() + (runs.position() + i) * size,
                  call.in[chosen].as<std::byte>() + (runs.offset(chosen) + i * runs.stride(chosen)) * size,
                  static_cast<size_t>(size));
    }
  }
  return Status::ok;
}

std::string describe_binary(const Node& node) {
  const auto& attrs = node.attrs<BinaryAttrs>();
  return name_of(attrs.kind) + to_string(attrs.bounds);
}

}  // namespace

const char* name_of(Binary kind) {
  constexpr const char* names[] = {
      "add",   "subtract",    "multiply",   "divide",      "trunc_divide", "floor_divide",
      "fmod",  "remainder",   "minimum",    "maximum",     "pow",          "prelu",
      "atan2", "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left",   "shift_right",
      "equal", "not_equal",   "less",       "less_equal",  "greater",      "greater_equal"};
  static_assert(std::size(names) == static_cast<size_t>(Binary::greater_equal) + 1);
  return names[static_cast<size_t>(kind)];
}

bool is_reproducible(Binary kind) { return kind != Binary::pow && kind != Binary::atan2; }

namespace ops {

constinit const Op binary_op{.name = "binary", .reference = run_binary, .describe = describe_binary};
constinit const Op where_op{.name = "where", .reference = run_where};

Value binary(Binary kind, Value a, Value b, const Bounds& bounds) {
  require_same_dtype(name_of(kind), a, b);
  require_bounds(bounds);
  if (kind == Binary::atan2) require_float(name_of(kind), a);
  if (kind >= Binary::bitwise_and && kind <= Binary::shift_right) {
    require(!is_float(a.dtype()), "{} needs integers, not {}", name_of(kind), a.dtype());
  }
  const Dims shape = broadcast_shapes(a.dims(), b.dims());
  return a.graph().add(binary_op, {with_rank(a, shape.rank()), with_rank(b, shape.rank())},
                       {kind >= Binary::equal ? DType::boolean : a.dtype(), shape},
                       BinaryAttrs{kind, bounds});
}

Value binary(Binary kind, Value a, Scalar b) {
  return binary(kind, a, full(a.graph(), {a.dtype(), filled_shape(a.rank(), 1)}, b));
}

Value where(Value condition, Value if_true, Value if_false) {
  require_same_dtype("where", if_true, if_false);
  const Dims shape = broadcast_shapes(condition.dims(), broadcast_shapes(if_true.dims(), if_false.dims()));
  const int rank = shape.rank();
  return condition.graph().add(
      where_op,
      {with_rank(cast(condition, DType::boolean), rank), with_rank(if_true, rank), with_rank(if_false, rank)},
      {if_true.dtype(), shape});
}

}  // namespace ops
}  // namespace sprat

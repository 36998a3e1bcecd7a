// Complex tensors, as far as a spectrogram needs them. One is held as reals with a last axis of 2.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

struct Parts {
  Value real;
  Value imaginary;  // None stands for zeros.
};

Parts parts_of(Value x) {
  const int last = x.rank() - 1;
  const auto part = [&](int64_t index) {
    return ops::reshape(ops::slice_axis(x, last, index, 1), part_of(x.shape(), 0, last));
  };
  return {part(0), part(1)};
}

Value from_parts(const Parts& parts) {
  const int last = parts.real.rank();
  return ops::concat({with_new_axis(parts.real, last), with_new_axis(parts.imaginary, last)}, last);
}

// The first `outputs` terms of the transform along one axis, as products with tables of cosines and sines.
// `direction` is the sign of the exponent.
Parts transform(const Parts& x, int64_t axis, int64_t period, int64_t outputs, double direction) {
  Graph& graph = x.real.graph();
  const Value rows = with_new_axis(ops::iota(graph, DType::int64, outputs), 1);
  const Value turns =
      ops::binary(Binary::remainder, rows * ops::iota(graph, DType::int64, x.real.shape()[axis]),
                  static_cast<double>(period));
  const Value angles =
      ops::cast(turns, DType::float64) * (direction * 2 * std::numbers::pi / static_cast<double>(period));
  const auto times = [&](Value part, Unary wave) {
    const int last = part.rank() - 1;
    const Value table = ops::cast(ops::unary(wave, angles), part.dtype());
    return ops::move_axis(ops::linear(ops::move_axis(part, axis, last), {table}), last, axis);
  };
  const Parts y = {times(x.real, Unary::cos), times(x.real, Unary::sin)};
  if (!x.imaginary) return y;
  return {y.real - times(x.imaginary, Unary::sin), y.imaginary + times(x.imaginary, Unary::cos)};
}

Shape transformed_axes(const Arguments& args, Value x) {
  Shape axes = args.shape(1);
  require(axes.rank() > 0, "a Fourier transform needs an axis");
  for (int64_t& axis : axes) axis = wrap_axis(axis, x.rank());
  return axes;
}

// Normalization 0, 1 or 2 divides by 1, by the root of the signal's size, or by that size.
double divisor(const Arguments& args, const Shape& signal, const Shape& axes) {
  double size = 1;
  for (const int64_t axis : axes) size *= static_cast<double>(signal[axis]);
  return std::pow(size, args.real(2) / 2);
}

Item real_to_complex(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape axes = transformed_axes(args, x);
  Parts y = {x, {}};
  for (int i = axes.rank() - 1; i >= 0; --i) {
    const int64_t size = x.shape()[axes[i]];
    const bool halved = i == axes.rank() - 1 && args.flag(3);
    y = transform(y, axes[i], size, halved ? size / 2 + 1 : size, -1);
  }
  return from_parts(y) / divisor(args, x.shape(), axes);
}

Item complex_to_real(Arguments& args) {
  Parts x = parts_of(args.tensor(0));
  const Shape axes = transformed_axes(args, x.real);
  for (const int64_t axis : part_of(axes, 0, axes.rank() - 1)) {
    x = transform(x, axis, x.real.shape()[axis], x.real.shape()[axis], 1);
  }
  // The last axis holds half a spectrum. Each term but the first and the middle one stands for two.
  const int64_t axis = axes.back();
  const int64_t size = args.integer(3);
  const Value terms = ops::iota(args.graph, DType::int64, size / 2 + 1);
  const Value is_mirrored =
      ops::cast(ops::binary(Binary::remainder, terms * 2, static_cast<double>(size)), DType::boolean);
  const Value counts = along_axis(ops::cast(is_mirrored, x.real.dtype()) + 1, axis, x.real.rank());
  const auto counted = [&](Value part) { return ops::slice_axis(part, axis, 0, size / 2 + 1) * counts; };
  const Value y = transform({counted(x.real), counted(x.imaginary)}, axis, size, size, 1).real;
  return y / divisor(args, y.shape(), axes);
}

Item as_reals(Arguments& args) { return args.tensor(0); }

constexpr Operator complex_table[] = {
    {"aten::_fft_c2r", "out", complex_to_real},
    {"aten::_fft_r2c", "out", real_to_complex},
    {"aten::view_as_real_copy", "out", as_reals},
};

bool is_native(const Operator& known) {
  return std::ranges::count(complex_table, known.name, &Operator::name) != 0;
}

// These only move the elements of their one tensor, and so serve each part alone.
constexpr std::string_view movers[] = {
    "aten::alias_copy",        "aten::clone",       "aten::expand_copy",
    "aten::permute_copy",      "aten::select_copy", "aten::slice_copy",
    "aten::squeeze_copy",      "aten::sym_size",    "aten::transpose_copy",
    "aten::unsqueeze_copy",    "aten::view_copy",   "dim_order_ops::_clone_dim_order",
    "executorch_prim::et_view"};

}  // namespace

bool takes_complex(const Operator& known) {
  return is_native(known) || known.name == "aten::abs" || known.name == "aten::_conj_physical" ||
         std::ranges::count(movers, known.name) != 0;
}

Item lower_on_complex(const Operator& known, Arguments& args) {
  if (is_native(known)) return known.lower(args);
  const auto [real, imaginary] = parts_of(args.tensor(0));
  if (known.name == "aten::abs") return ops::unary(Unary::sqrt, real * real + imaginary * imaginary);
  if (known.name == "aten::_conj_physical") return from_parts({real, ops::unary(Unary::neg, imaginary)});
  const auto moved = [&](Value part) {
    Arguments on_part(args.graph, args.size(), [&](size_t i) { return i == 0 ? Item(part) : args[i]; });
    return known.lower(on_part);
  };
  const Item first = moved(real);
  return first.is_tensor() ? from_parts({first.tensor(), moved(imaginary).tensor()}) : first;
}

std::span<const Operator> complex_operators() { return complex_table; }

}  // namespace sprat::aten

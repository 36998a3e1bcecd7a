// Complex tensors, as far as a spectrogram needs them. One is held as reals with a last axis of 2.
#include <algorithm>

#include "import/aten/compose.h"
#include "import/lower/fourier.h"

namespace sprat::aten {
namespace {

struct Parts {
  Value real;
  Value imaginary;
};

Parts parts_of(Value x) {
  const int last = x.rank() - 1;
  const auto part = [&](int64_t index) { return without_axis(ops::slice_axis(x, last, index, 1), last); };
  return {part(0), part(1)};
}

Value from_parts(const Parts& parts) {
  const int last = parts.real.rank();
  return ops::concat({with_new_axis(parts.real, last), with_new_axis(parts.imaginary, last)}, last);
}

// (x, axes, normalization). `shape` has no axis for the parts.
std::vector<Transform> transforms_of(const Arguments& args, const Dims& shape) {
  const int64_t normalization = args.integer(2);
  require(normalization >= 0 && normalization <= 2, "{} is no normalization", normalization);
  std::vector<Transform> steps;
  for (const int64_t given : args.shape(1)) {
    require(shape.rank() > 0, "a scalar has no Fourier transform");
    const int64_t axis = wrap_axis(given, shape.rank());
    steps.push_back({axis, shape[axis], static_cast<FourierDivisor>(normalization)});
  }
  require(!steps.empty(), "a Fourier transform needs an axis");
  return steps;
}

// The fourth argument says whether to give half the spectrum of the last axis.
Item real_to_complex(Arguments& args) {
  const Value x = args.tensor(0);
  const std::vector<Transform> steps = transforms_of(args, x.dims());
  Value y = args.flag(3) ? real_dft(x, steps.back()) : dft(with_new_axis(x, x.rank()), steps.back());
  for (const Transform& step : std::span(steps).first(steps.size() - 1)) y = dft(y, step);
  return y;
}

// The fourth argument is the signal's length along the last axis.
Item complex_to_real(Arguments& args) {
  Value x = args.tensor(0);
  require(x.rank() > 0, "its operand is not complex");
  std::vector<Transform> steps = transforms_of(args, part_of(x.dims(), 0, x.rank() - 1));
  steps.back().length = args.dim(3);
  for (const Transform& step : std::span(steps).first(steps.size() - 1)) x = dft(x, step, true);
  return inverse_real_dft(x, steps.back());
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

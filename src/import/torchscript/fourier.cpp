// `torch.fft`, `stft` and `istft`, and the windows that go with them.
#include "import/lower/fourier.h"

#include <numbers>

#include "import/torchscript/complex.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;
using Data = std::span<const Datum>;

// The arguments after the first, which may be complex.
Arguments options_of(Heap& heap, Data args) {
  return {heap.graph, args.size(), [&heap, args](size_t i) { return heap.item_of(args[i]); }};
}

Complex conjugated(const Complex& z) {
  return {z.real, z.imaginary ? ops::unary(Unary::neg, z.imaginary) : Value()};
}

// Transforms

// What the last axis goes from and to. The others are complex on both sides.
enum class Sides { complex, from_real, to_real };

FourierDivisor divisor_for(const Item& norm, bool inverse) {
  const std::string name = norm.is_none() ? "backward" : norm.text();
  if (name == "ortho") return FourierDivisor::root_of_length;
  require(name == "forward" || name == "backward", "'{}' is no normalization", printable(name));
  return (name == "backward") == inverse ? FourierDivisor::length : FourierDivisor::one;
}

// (x, lengths, axes, norm). `usual_axes` is how many there are by default, or 0 for all. A Hermitian
// transform is that of the other direction, on conjugates.
Datum transformed(Heap& heap, Data data, Sides sides, bool inverse, int usual_axes) {
  const Arguments args = options_of(heap, data);
  Complex x = parts_of(heap, data[0]);
  const int rank = x.real.rank();
  const std::vector<Dim> lengths = args.sizes(1);
  std::vector<int64_t> axes = args.integers(2);
  const int64_t usual = usual_axes != 0 ? usual_axes : args.has(1) ? std::ssize(lengths) : rank;
  for (int64_t axis = -usual; !args.has(2) && axis < 0; ++axis) axes.push_back(axis);
  require(rank > 0 && !axes.empty() && (lengths.empty() || lengths.size() == axes.size()),
          "{} lengths and {} axes do not fit shape {}", lengths.size(), axes.size(), x.real.dims());
  require(sides != Sides::from_real || !x.imaginary, "its operand must be real");

  std::vector<Transform> steps;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = wrap_axis(axes[i], rank);
    const Dim size = x.real.dims()[axis];
    const Dim whole = sides == Sides::to_real && i + 1 == axes.size() ? 2 * (size - 1) : size;
    steps.push_back(
        {axis, lengths.empty() || lengths[i] == -1 ? whole : lengths[i], divisor_for(args[3], inverse)});
  }
  const bool is_hermitian = sides == (inverse ? Sides::from_real : Sides::to_real);
  const bool is_backwards = inverse != is_hermitian;
  x.real = ops::cast(x.real, at_least_float(x.real.dtype()));
  if (sides == Sides::to_real && !x.imaginary) x.imaginary = ops::full(heap.graph, x.real.open_type(), 0);
  Value y =
      sides == Sides::from_real ? real_dft(x.real, steps.back()) : (is_hermitian ? conjugated(x) : x).pairs();
  for (const Transform& step : std::span(steps).first(steps.size() - (sides == Sides::complex ? 0 : 1)))
    y = dft(y, step, is_backwards);
  if (sides == Sides::to_real) return tensor_of(heap, {inverse_real_dft(y, steps.back())});
  return tensor_of(heap, is_hermitian ? conjugated(Complex::from_pairs(y)) : Complex::from_pairs(y));
}

template <Sides Kind, bool Inverse, int Axes>
Datum transform(Heap& heap, Data data) {
  return transformed(heap, data, Kind, Inverse, Axes);
}

// Spectrograms

// Arguments 1 to 4 are the frames' length, the hop, the window's length and the window.
Framing framing_of(const Arguments& args, DType dtype, bool is_normalized, bool inverse) {
  const int64_t length = args.integer(1);
  const int64_t size = args.integer(3, length);
  Framing framing = {length, args.integer(2, length / 4), args.tensor_or_none(4)};
  require(size > 0 && size <= length && framing.hop > 0 &&
              (!framing.window || framing.window.dims() == Dims{size}),
          "a window of {} and a hop of {} do not fit frames of {}", size, framing.hop, length);
  if (size < length) {
    const Value window = framing.window ? framing.window : ops::full(args.graph, {dtype, {size}}, 1);
    framing.window = ops::pad(window, {(length - size) / 2}, {length - size - (length - size) / 2});
  }
  framing.divisor = is_normalized ? FourierDivisor::root_of_length
                    : inverse     ? FourierDivisor::length
                                  : FourierDivisor::one;
  return framing;
}

// After the framing come (center, pad_mode) in one overload, and then (normalized, onesided, return_complex,
// align_to_window).
Datum short_time_transform(Heap& heap, Data data) {
  const Arguments args = options_of(heap, data);
  Complex x = parts_of(heap, data[0]);
  const int rank = x.real.rank();
  require((rank == 1 || rank == 2) && is_float(x.real.dtype()), "{} {} is no signal, nor a batch of them",
          x.real.dtype(), x.real.dims());
  const size_t flags = data.size() > 6 && data[6].text() != nullptr ? 7 : 5;
  if (args.flag(flags + 3)) fail(Code::unsupported, "align_to_window is not supported");
  Framing framing = framing_of(args, x.real.dtype(), args.flag(flags), false);
  framing.one_sided = args.flag(flags + 1, !x.imaginary);
  for (Value* part : {&x.real, &x.imaginary}) {
    if (*part) *part = ops::with_rank(*part, 2);
    if (*part && flags == 7 && args.flag(5))
      *part = compose(heap.graph, "pad", {*part, list_of({framing.length / 2, framing.length / 2}), args[6]})
                  .tensor();
  }
  Value y = ops::transpose(stft(x.pairs(), framing), {0, 2, 1, 3});
  if (rank == 1) y = without_axis(y, 0);
  return tensor_of(heap, args.flag(flags + 2, bool{x.imaginary}) ? Complex::from_pairs(y) : Complex{y});
}

// After the framing come (center, normalized, onesided, length, return_complex).
Datum inverse_short_time_transform(Heap& heap, Data data) {
  const Arguments args = options_of(heap, data);
  const Complex x = parts_of(heap, data[0]);
  // Old files have pairs of reals.
  const Value pairs = x.imaginary ? x.pairs() : x.real;
  require((pairs.rank() == 3 || pairs.rank() == 4) && pairs.dims().back() == 2, "shape {} is no spectrogram",
          x.real.dims());
  Framing framing = framing_of(args, pairs.dtype(), args.flag(6), true);
  Value spectrum = ops::transpose(ops::with_rank(pairs, 4), {0, 2, 1, 3});
  const Dim bins = spectrum.dims()[2];
  const bool is_halved = args.flag(7, bins != framing.length);
  require(bins == (is_halved ? framing.length / 2 + 1 : framing.length) && !(is_halved && args.flag(9)),
          "{} bins do not fit frames of {}", bins, framing.length);
  framing.one_sided = !args.flag(9);
  if (framing.one_sided) spectrum = ops::slice_axis(spectrum, 2, 0, framing.length / 2 + 1);
  Value y = inverse_stft(spectrum, framing);
  const int64_t margin = args.flag(5, true) ? framing.length / 2 : 0;
  const Dim rest = y.dims()[1] - margin;
  const Dim length = args.dim(8, rest - margin);
  y = ops::pad(ops::slice_axis(y, 1, margin, std::min(length, rest)), {0, 0, 0},
               {0, std::max<Dim>(length - rest, 0), 0});
  return tensor_of(heap, Complex::from_pairs(pairs.rank() == 3 ? without_axis(y, 0) : y));
}

constexpr ComplexEntry transform_table[] = {
    {"aten::fft_fft", transform<Sides::complex, false, 1>},
    {"aten::fft_fft2", transform<Sides::complex, false, 2>},
    {"aten::fft_fftn", transform<Sides::complex, false, 0>},
    {"aten::fft_ifft", transform<Sides::complex, true, 1>},
    {"aten::fft_ifft2", transform<Sides::complex, true, 2>},
    {"aten::fft_ifftn", transform<Sides::complex, true, 0>},
    {"aten::fft_rfft", transform<Sides::from_real, false, 1>},
    {"aten::fft_rfft2", transform<Sides::from_real, false, 2>},
    {"aten::fft_rfftn", transform<Sides::from_real, false, 0>},
    {"aten::fft_irfft", transform<Sides::to_real, true, 1>},
    {"aten::fft_irfft2", transform<Sides::to_real, true, 2>},
    {"aten::fft_irfftn", transform<Sides::to_real, true, 0>},
    {"aten::fft_hfft", transform<Sides::to_real, false, 1>},
    {"aten::fft_ihfft", transform<Sides::from_real, true, 1>},
    {"aten::stft", short_time_transform},
    {"aten::istft", inverse_short_time_transform},
};

// Real tensors

// (length, periodic). The terms are those of the cosines of no turn, one turn and two.
Value cosine_window(const Arguments& args, const std::array<double, 3>& terms) {
  const int64_t size = args.integer(0);
  const DType dtype = args.result_dtype.value_or(DType::float32);
  if (size < 2) return ops::full(args.graph, {dtype, {size}}, 1);
  const auto period = static_cast<double>(size - (args.flag(1, true) ? 0 : 1));
  const Value t = ops::iota(args.graph, DType::float64, size, 0, 2 * std::numbers::pi / period);
  return ops::cast(ops::unary(Unary::cos, t * 2) * terms[2] - ops::unary(Unary::cos, t) * terms[1] + terms[0],
                   dtype);
}

Item hann(Arguments& args) { return cosine_window(args, {0.5, 0.5, 0}); }
Item hamming(Arguments& args) { return cosine_window(args, {args.real(2, 0.54), args.real(3, 0.46), 0}); }
Item blackman(Arguments& args) { return cosine_window(args, {0.42, 0.5, 0.08}); }

// (length, spacing)
template <bool Halved>
Item frequencies(Arguments& args) {
  const Dim length = args.dim(0);
  Value bins = ops::iota(args.graph, DType::float64, Halved ? length / 2 + 1 : length);
  const Value size = size_like(bins, length);
  if (!Halved) bins = ops::where(ops::binary(Binary::less, bins * 2, size), bins, bins - size);
  return ops::cast(bins / (size * args.real(1, 1)), args.result_dtype.value_or(DType::float32));
}

// (x, axes)
template <bool Inverse>
Item shifted(Arguments& args) {
  const Value x = args.tensor(0);
  const Shape axes = args.has(1) ? args.shape(1) : identity_order(x.rank());
  Dims amounts;
  for (const int64_t axis : axes)
    amounts.push_back((x.dims()[wrap_axis(axis, x.rank())] + (Inverse ? 1 : 0)) / 2);
  return x.rank() == 0 ? x : compose(args.graph, "roll", {x, list_of(amounts), list_of(axes)});
}

constexpr Entry signal_table[] = {
    {"hann_window", hann},
    {"hamming_window", hamming},
    {"blackman_window", blackman},
    {"fft_fftfreq", frequencies<false>},
    {"fft_rfftfreq", frequencies<true>},
    {"fft_fftshift", shifted<false>},
    {"fft_ifftshift", shifted<true>},
};

}  // namespace

std::span<const ComplexEntry> fourier_entries() { return transform_table; }
std::span<const Entry> signal_entries() { return signal_table; }

}  // namespace sprat::torchscript

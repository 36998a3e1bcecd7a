#include "import/lower/fourier.h"

#include "import/lower/compose.h"
#include "ops/fourier.h"

namespace sprat::lower {
namespace {

Value padded_after(Value x, int64_t axis, Dim amount) {
  const Dims none = filled_shape(x.rank(), 0);
  return ops::pad(x, none, with_dim(none, axis, amount));
}

// x has a last axis of 1 or 2.
Value transformed(Value x, const Transform& transform, bool inverse, bool one_sided) {
  const int64_t place = x.rank() - 2;
  require(transform.axis >= 0 && transform.axis <= place && transform.length > 0,
          "shape {} has no Fourier transform of length {} along axis {}", x.dims(), transform.length,
          transform.axis);
  const Dim points = inverse && one_sided ? transform.length / 2 + 1 : transform.length;
  const Value fitted = padded_after(as_real(x), transform.axis, points - x.dims()[transform.axis]);
  Value y = ops::fourier(ops::move_axis(fitted, transform.axis, place), transform.length,
                         {.inverse = inverse ? 1 : 0, .one_sided = one_sided ? 1 : 0});
  if (transform.divisor != (inverse ? FourierDivisor::length : FourierDivisor::one)) {
    Value factor = size_like(y, transform.length);
    if (transform.divisor == FourierDivisor::root_of_length) factor = ops::unary(Unary::sqrt, factor);
    y = inverse ? y * factor : y / factor;
  }
  return ops::narrow(ops::move_axis(y, place, transform.axis), at_least_float(x.dtype()));
}

// As [1, 1, length, 1].
Value window_of(const Framing& framing, Value like) {
  require(framing.length > 0 && framing.hop > 0, "frames of {} samples cannot lie {} apart", framing.length,
          framing.hop);
  if (!framing.window) return ops::full(like.graph(), {like.dtype(), {1, 1, framing.length, 1}}, 1);
  require(framing.window.elements() == framing.length,
          "a window of shape {} does not fit frames of {} samples", framing.window.dims(), framing.length);
  return along_axis(ops::cast(framing.window, like.dtype()), 2, 4);
}

// From [batch, frames, length, parts] to [batch, samples, parts]. Each frame is cut into hops, and line i
// holds the i-th hop of every frame. Reading the lines one hop shorter than they are shifts line i by i hops.
Value overlap_add(Value x, int64_t hop) {
  const Dim batch = x.dims()[0];
  const Dim frames = x.dims()[1];
  const Dim length = x.dims()[2];
  const Dim parts = x.dims()[3];
  const Dim lines = ceil_div(length, hop);
  const Value hops =
      ops::reshape(padded_after(x, 2, lines * hop - length), {batch, frames, lines, hop * parts});
  const Value apart = padded_after(ops::transpose(hops, {0, 2, 1, 3}), 2, lines);
  const Dim line = (frames + lines - 1) * hop;
  const Value flat = ops::reshape(apart, {batch, lines * (line + hop) * parts});
  const Value shifted =
      ops::reshape(ops::slice_axis(flat, 1, 0, lines * line * parts), {batch, lines, line * parts});
  const Value sums = ops::reshape(ops::reduce(Reduce::sum, shifted, 1, 2), {batch, line, parts});
  return ops::slice_axis(sums, 1, 0, length + hop * (frames - 1));
}

}  // namespace

Value dft(Value x, const Transform& transform, bool inverse) {
  return transformed(x, transform, inverse, false);
}

Value real_dft(Value x, const Transform& transform) {
  return transformed(with_new_axis(x, x.rank()), transform, false, true);
}

Value inverse_real_dft(Value spectrum, const Transform& transform) {
  return without_axis(transformed(spectrum, transform, true, true), spectrum.rank() - 1);
}

Value stft(Value signal, const Framing& framing) {
  require(signal.rank() == 3, "shape {} is not a batch of signals", signal.dims());
  const Value x = as_real(signal);
  const Value window = window_of(framing, x);
  const Dim count = window_positions({framing.length, framing.hop}, x.dims()[1]);
  const Dims strides = dense_strides(x.dims());
  Value frames = ops::strided(x, {x.dims()[0], count, framing.length, x.dims()[2]},
                              {strides[0], framing.hop * strides[1], strides[1], 1});
  if (framing.window) frames = frames * window;
  const bool halved = framing.one_sided && x.dims()[2] == 1;
  Value y = transformed(frames, {2, framing.length, framing.divisor}, false, halved);
  if (framing.one_sided && !halved) y = ops::slice_axis(y, 2, 0, framing.length / 2 + 1);
  return ops::narrow(y, at_least_float(signal.dtype()));
}

Value inverse_stft(Value spectrum, const Framing& framing) {
  require(spectrum.rank() == 4, "shape {} is not a batch of spectrograms", spectrum.dims());
  const Value x = as_real(spectrum);
  const Value window = window_of(framing, x);
  const Value frames = transformed(x, {2, framing.length, framing.divisor}, true, framing.one_sided);
  const Value squares = ops::broadcast_to(window * window, {1, x.dims()[1], framing.length, 1});
  return ops::narrow(overlap_add(frames * window, framing.hop) / overlap_add(squares, framing.hop),
                     at_least_float(spectrum.dtype()));
}

Value fourier_as_product(Value node) {
  const Value x = node.input(0);
  const int axis = x.rank() - 2;
  const Shape in = part_of(x.dims(), axis, axis + 2).pinned();
  const Shape out = part_of(node.dims(), axis, axis + 2).pinned();
  // Row i is the transform of the i-th unit vector.
  const Value places = ops::iota(x.graph(), DType::int32, in.elements());
  const Value units = ops::cast(ops::binary(Binary::equal, with_new_axis(places, 1), places), x.dtype());
  const Value rows = ops::fourier(ops::reshape(units, {in.elements(), in[0], in[1]}), std::max(in[0], out[0]),
                                  node.attrs<FourierAttrs>());
  const Value matrix = ops::transpose(ops::reshape(rows, {in.elements(), out.elements()}), {1, 0});
  return ops::reshape(ops::linear(ops::reshape(x, {x.dims().product(0, axis), in.elements()}), {matrix}),
                      node.dims());
}

}  // namespace sprat::lower

// Fourier transforms, as products with a constant matrix, and their windows.
#include <numbers>

#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// x is [..., samples, 1 or 2], real or complex, and is taken as padded with zeros to `length`. The result is
// [..., bins, 2].
Value fourier(Value x, int64_t length, int64_t bins, bool inverse) {
  Graph& graph = x.graph();
  const int last = x.rank() - 1;
  const int64_t parts = x.dims()[last].pinned();
  require(length > 0 && (parts == 1 || parts == 2), "shape {} has no transform of length {}", x.dims(),
          length);
  // The matrix grows with the square of the length.
  constexpr int64_t longest = 8192;
  if (length > longest) fail(Code::unsupported, "transforms longer than {} are not supported", longest);
  const int64_t samples = std::min<Dim>(x.dims()[last - 1], length).pinned();

  const Value angles = ops::iota(graph, DType::float64, length, 0, full_turn / static_cast<double>(length));
  const double scale = inverse ? 1 / static_cast<double>(length) : 1;
  const Value products =
      with_new_axis(ops::iota(graph, DType::int32, bins), 1) * ops::iota(graph, DType::int32, samples);
  const Value turns = ops::reshape(ops::binary(Binary::remainder, products, length), {bins, 1, samples, 1});
  const auto wave = [&](Unary kind, double factor) {
    // Rounding takes away the last bit, so that a zero is exact.
    const Value values = ops::unary(Unary::round, ops::unary(kind, angles) * 0x1p50) * (factor * 0x1p-50);
    return ops::gather(ops::cast(values, x.dtype()), turns, {});
  };
  const double sign = inverse ? scale : -scale;
  Value basis = ops::concat({wave(Unary::cos, scale), wave(Unary::sin, sign)}, 1);
  if (parts == 2)
    basis = ops::concat({basis, ops::concat({wave(Unary::sin, -sign), wave(Unary::cos, scale)}, 1)}, 3);

  const Dims outer = part_of(x.dims(), 0, last - 1);
  const Value rows = ops::reshape(ops::slice_axis(x, last - 1, 0, samples), joined(outer, {samples * parts}));
  return ops::reshape(ops::linear(rows, {ops::reshape(basis, {2 * bins, samples * parts})}),
                      joined(outer, {bins, 2}));
}

Results dft(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = NodeView::checked_axis(
      node.has(2) ? node.read_integer(2) : node.integer("axis", node.opset < 20 ? 1 : -2), x.rank());
  require(axis < x.rank() - 1, "the last axis holds the real and imaginary parts");
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  if (inverse && one_sided) fail(Code::unsupported, "the inverse of a one-sided transform is not supported");
  const int64_t length = node.has(1) ? node.read_integer(1) : x.dims()[axis].pinned();
  const Value y =
      fourier(ops::move_axis(x, axis, x.rank() - 2), length, one_sided ? length / 2 + 1 : length, inverse);
  return ops::move_axis(y, x.rank() - 2, axis);
}

Results stft(const NodeView& node) {
  const Value x = node[0].rank() == 2 ? with_new_axis(node[0], 2) : node[0];
  require(x.rank() == 3, "shape {} is not a batch of signals", x.dims());
  const int64_t length = node.has(3) ? node.read_integer(3) : node[2].elements().pinned();
  const int64_t step = node.read_integer(1);
  const Dim count = window_positions({length, step}, x.dims()[1]);
  const Dims strides = dense_strides(x.dims());
  Value frames = ops::strided(x, {x.dims()[0], count, length, x.dims()[2]},
                              {strides[0], step * strides[1], strides[1], 1});
  if (node.has(2)) frames = frames * along_axis(node[2], 2, 4);
  return fourier(frames, length, node.flag("onesided", true) ? length / 2 + 1 : length, false);
}

// constant - first * cos(t) + second * cos(2 t).
Value cosine_window(const NodeView& node, double constant, double first, double second) {
  const int64_t size = node.read_integer(0);
  const double period = static_cast<double>(size) - (node.flag("periodic", true) ? 0 : 1);
  const Value t = ops::iota(node.graph, DType::float64, size, 0, full_turn / period);
  const Value window = ops::unary(Unary::cos, t * 2) * second - ops::unary(Unary::cos, t) * first + constant;
  return ops::cast(window, node.dtype("output_datatype", DType::float32));
}

Results hann(const NodeView& node) { return cosine_window(node, 0.5, 0.5, 0); }
Results blackman(const NodeView& node) { return cosine_window(node, 0.42, 0.5, 0.08); }
Results hamming(const NodeView& node) {
  const double alpha = node.opset < 29 ? 25.0 / 46 : 0.54;
  return cosine_window(node, node.real("alpha", alpha), node.real("beta", 1 - alpha), 0);
}

constexpr Operator signal_table[] = {
    {"BlackmanWindow", blackman, 1, "output_datatype periodic"},
    {"DFT", wide<dft>, 3, "axis inverse onesided"},
    {"HammingWindow", hamming, 1, "alpha beta output_datatype periodic"},
    {"HannWindow", hann, 1, "output_datatype periodic"},
    {"STFT", wide<stft>, 4, "onesided"},
};

}  // namespace

std::span<const Operator> signal_operators() { return signal_table; }

}  // namespace sprat::onnx

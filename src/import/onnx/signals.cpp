// Fourier transforms and their windows.
#include <numbers>

#include "import/lower/fourier.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

using lower::FourierDivisor;

constexpr double full_turn = 2 * std::numbers::pi;

Results dft(const NodeView& node) {
  const Value x = node[0];
  const int64_t axis = NodeView::checked_axis(
      node.has(2) ? node.read_integer(2) : node.integer("axis", node.opset < 20 ? 1 : -2), x.rank());
  require(axis < x.rank() - 1, "the last axis holds the real and imaginary parts");
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  Dim length = inverse && one_sided ? 2 * (x.dims()[axis] - 1) : x.dims()[axis];
  if (node.has(1)) {
    const std::vector<Dim> given = ops::read_sizes(flattened(node[1]));
    require(given.size() == 1, "the length must be one number, and has shape {}", node[1].dims());
    length = given[0];
  }
  const lower::Transform transform = {axis, length, inverse ? FourierDivisor::length : FourierDivisor::one};
  if (!one_sided) return lower::dft(x, transform, inverse);
  if (inverse) return with_new_axis(lower::inverse_real_dft(x, transform), x.rank() - 1);
  if (x.dims().back() == 1) return lower::real_dft(without_axis(x, x.rank() - 1), transform);
  return ops::slice_axis(lower::dft(x, transform), axis, 0, length / 2 + 1);
}

Results stft(const NodeView& node) {
  return lower::stft(node[0].rank() == 2 ? with_new_axis(node[0], 2) : node[0],
                     {.length = node.has(3) ? node.read_integer(3) : node[2].elements().pinned(),
                      .hop = node.read_integer(1),
                      .window = node.has(2) ? node[2] : Value(),
                      .one_sided = node.flag("onesided", true)});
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
    {"DFT", dft, 3, "axis inverse onesided"},
    {"HammingWindow", hamming, 1, "alpha beta output_datatype periodic"},
    {"HannWindow", hann, 1, "output_datatype periodic"},
    {"STFT", stft, 4, "onesided"},
};

}  // namespace

std::span<const Operator> signal_operators() { return signal_table; }

}  // namespace sprat::onnx

#include "ops/fourier.h"

#include <numbers>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/layout.h"

namespace sprat {
namespace {

struct Complex {
  double re = 0;
  double im = 0;

  Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
};

constexpr int64_t longest_fold = 512;

int64_t points_of(const Shape& shape) { return shape[shape.rank() - 2]; }
int64_t length_of(const Shape& in, const Shape& out) { return std::max(points_of(in), points_of(out)); }

// A divisor of the length, as near below its root as there is room for.
int64_t fold_of(int64_t length) {
  int64_t fold = longest_fold;
  while (fold * fold > length || length % fold != 0) --fold;
  return fold;
}

// The sum of term(j) * root^j, by Horner's rule.
template <class Term>
Complex power_sum(int64_t count, Complex root, const Term& term) {
  Complex sum;
  for (int64_t j = count - 1; j >= 0; --j) sum = sum * root + term(j);
  return sum;
}

// Bin k is the sum of x[j] * w^(j k). The samples that lie `fold` apart add up alike for all bins that lie
// length / fold apart, so those share that work. A constant's long transform would take minutes otherwise.
Status run_fourier(const Call& call) {
  const auto& attrs = call.attrs<FourierAttrs>();
  const TensorView& x = call.in[0];
  const int64_t length = length_of(x.shape, call.out.shape);
  const int64_t given = points_of(x.shape);
  const int64_t wanted = points_of(call.out.shape);
  const int64_t parts = x.shape.back();
  const int64_t fold = fold_of(length);
  const int64_t classes = length / fold;
  const double angle = (attrs.inverse != 0 ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  const double divisor = attrs.inverse != 0 ? static_cast<double>(length) : 1;
  const auto root = [&](int64_t power) {
    return Complex{std::cos(angle * static_cast<double>(power)),
                   std::sin(angle * static_cast<double>(power))};
  };
  const auto is_own_mirror = [&](int64_t bin) { return bin == 0 || 2 * bin == length; };
  for (int64_t row = 0; row < x.elements() / (given * parts); ++row) {
    const auto sample = [&](int64_t j) {
      double z[2] = {};
      load(x, (row * given + (j < given ? j : length - j)) * parts, 1, parts, z);
      if (attrs.one_sided != 0 && is_own_mirror(j)) z[1] = 0;
      return Complex{z[0], j < given ? z[1] : -z[1]};
    };
    for (int64_t first = 0; first < std::min(classes, wanted); ++first) {
      Complex folded[longest_fold];
      const Complex step = root(first * fold);
      for (int64_t j = 0; j < fold; ++j)
        folded[j] = power_sum(classes, step, [&](int64_t i) { return sample(j + i * fold); });
      for (int64_t bin = first; bin < wanted; bin += classes) {
        const Complex sum = power_sum(fold, root(bin), [&](int64_t j) { return folded[j]; });
        const double z[2] = {sum.re / divisor + 0.0,
                             parts == 1 && is_own_mirror(bin) ? 0 : sum.im / divisor + 0.0};
        store(call.out, (row * wanted + bin) * call.out.shape.back(), 1, call.out.shape.back(), z);
      }
    }
  }
  return Status::ok;
}

std::string describe_fourier(const Node& node) {
  const auto& attrs = node.attrs<FourierAttrs>();
  return fmt::format("{}{}", attrs.one_sided != 0 ? "one-sided " : "",
                     attrs.inverse != 0 ? "inverse" : "forward");
}

// Only constants are computed by the reference.
double visits_of(const Node& node) {
  const int64_t length = length_of(node.inputs[0]->type.shape, node.type.shape);
  const int64_t fold = fold_of(length);
  const int64_t each = node.constant ? fold + length / fold : std::bit_width(static_cast<uint64_t>(length));
  return static_cast<double>(node.type.elements()) * static_cast<double>(each);
}

}  // namespace

namespace ops {

constinit const Op fourier_op{
    .name = "fourier", .reference = run_fourier, .describe = describe_fourier, .visits = visits_of};

Value fourier(Value x, Dim length, const FourierAttrs& attrs) {
  require(x.dtype() == DType::float32 || x.dtype() == DType::float64,
          "a Fourier transform takes float32 or float64, not {}", x.dtype());
  require(x.rank() >= 2 && length > 0, "shape {} has no Fourier transform of length {}", x.dims(), length);
  const int axis = x.rank() - 2;
  const int64_t parts = x.dims().back().pinned();
  const bool to_half = attrs.one_sided != 0 && attrs.inverse == 0;
  const bool from_half = attrs.one_sided != 0 && attrs.inverse != 0;
  const Dim bins = length / 2 + 1;
  require(x.dims()[axis] == (from_half ? bins : length) && (parts == 1 ? !from_half : parts == 2 && !to_half),
          "shape {} does not fit a Fourier transform of length {}", x.dims(), length);
  const Dims shape = with_dim(with_dim(x.dims(), axis, to_half ? bins : length), axis + 1, from_half ? 1 : 2);
  return x.graph().add(fourier_op, {x}, {x.dtype(), shape}, attrs);
}

}  // namespace ops
}  // namespace sprat

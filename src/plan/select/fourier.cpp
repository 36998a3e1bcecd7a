#include "ops/fourier.h"

#include "kernels/fourier_params.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

// Bluestein's convolution needs room for twice the length.
int64_t padded_length(int64_t length) {
  int64_t rest = length;
  for (int64_t factor = 2; factor <= FourierParams::largest_radix; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  return rest == 1 ? length : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
}

}  // namespace

Candidates select_fourier(const Request& request) {
  const Value node = request.node;
  if (!node.is(ops::fourier_op)) return {};
  const Shape& in = node.input(0).shape();
  const Shape& out = node.shape();
  const int axis = in.rank() - 2;
  const int64_t rows = in.product(0, axis);
  const int64_t length = std::max(in[axis], out[axis]);
  const int64_t padded = padded_length(length);
  if (padded > INT32_MAX) fail(Code::limit_exceeded, "a Fourier transform of length {} is too long", length);
  const auto bytes = static_cast<int64_t>(byte_size(node.dtype()));
  // Short rows come in larger numbers, as far as the first cache holds them.
  const int64_t lanes = request.target.geometry().lanes();
  const int64_t together = padded > 1 << 13 ? 1 : std::min(rows, round_up(ceil_div(1024, padded), lanes));

  StagePlan stage = {.node = node,
                     .input = node.input(0),
                     .in = {1, rows, 1, in[axis] * in.back(), bytes},
                     .out = {1, rows, 1, out[axis] * out.back(), bytes},
                     .row_step = together};
  stage.set_kernel(KernelId::fourier,
                   FourierParams{.length = narrow(length),
                                 .padded = narrow(padded),
                                 .together = narrow(together),
                                 .in_points = narrow(in[axis]),
                                 .in_parts = narrow(in.back()),
                                 .out_points = narrow(out[axis]),
                                 .out_parts = narrow(out.back()),
                                 .inverse = node.attrs<FourierAttrs>().inverse != 0 ? 1 : 0,
                                 .doubles = bytes == 8 ? 1 : 0});
  const int64_t chirp = padded == length ? 0 : length + padded;
  stage.scratch = {.fixed =
                       real(2 * bytes * (padded * (1 + 2 * together) + chirp + 5 * FourierParams::slack))};
  stage.cycles = {.fixed = real(200 + 16 * padded + 30 * chirp), .per_row = real(10 * (padded + chirp))};
  return {stage};
}

}  // namespace sprat

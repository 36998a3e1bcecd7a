// The Fourier transform, as DFT.
#include "emit/onnx/writer.h"
#include "ops/fourier.h"

namespace sprat::emit {
namespace {

Name transformed(Writer& writer, const Name& x, int64_t inverse, int64_t one_sided) {
  return writer.message.add("DFT", {x}, {{"inverse", inverse}, {"onesided", one_sided}});
}

// Older runtimes have no one-sided inverse. So the other half of the spectrum is filled in: the
// conjugates of the bins from (length - 1) / 2 down to 1.
Name real_signal(Writer& writer, const Name& bins, Value node) {
  Message& message = writer.message;
  const Dim length = node.dims()[node.rank() - 2];
  const Name mirrored =
      message.add("Slice", {bins, writer.numbers(Dims{(length - 1) / 2}), message.integers({0}),
                            message.integers({-2}), message.integers({-1})});
  const Name signs = writer.stored(ops::cast(node.graph().constant<float>({2}, {1, -1}), node.dtype()));
  const Name whole =
      message.add("Concat", {bins, message.add("Mul", {mirrored, signs})}, {{"axis", int64_t{-2}}});
  return message.add("Slice", {transformed(writer, whole, 1, 0), message.integers({0}), message.integers({1}),
                               message.integers({-1})});
}

Written write_fourier(Writer& writer, Value node) {
  const auto [inverse, one_sided] = node.attrs<FourierAttrs>();
  Name x = writer.stored(node.input(0));
  // DFT needs a batch.
  if (node.rank() == 2) x = writer.message.add("Unsqueeze", {x, writer.message.integers({0})});
  const Name y = inverse != 0 && one_sided != 0 ? real_signal(writer, x, node)
                                                : transformed(writer, x, inverse, one_sided);
  return {node.rank() == 2 ? writer.reshaped(y, node) : y, identity_order(node.rank())};
}

constexpr Lowering signal_table[] = {{&ops::fourier_op, write_fourier}};

}  // namespace

std::span<const Lowering> signal_lowerings() { return signal_table; }

}  // namespace sprat::emit

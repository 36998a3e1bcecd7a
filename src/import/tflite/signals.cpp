// Fourier transforms, and the audio front end of TFLite Micro's signal library.
#include "import/lower/fourier.h"
#include "import/tflite/operators.h"
#include "ops/routines.h"

namespace sprat::tflite {
namespace {

Results real_transform_2d(const NodeView& node) {
  const Value x = node[0];
  const Dims lengths = node.dims(1);
  require(x.rank() >= 2 && lengths.rank() == 2, "lengths {} do not fit shape {}", lengths, x.dims());
  const Value rows = real_dft(x, {x.rank() - 1, lengths[1]});
  // TensorFlow writes a transform along one axis in this way.
  if (lengths[0] == 1 && x.dims()[x.rank() - 2] == 1) return rows;
  return dft(rows, {x.rank() - 2, lengths[0]});
}

template <int Part>
Results part(const NodeView& node) {
  return complex_part(node[0], Part);
}

Results magnitude(const NodeView& node) {
  const Value real = complex_part(node[0], 0);
  const Value imaginary = complex_part(node[0], 1);
  return ops::unary(Unary::sqrt, real * real + imaginary * imaginary);
}

// The library's operators keep their state to themselves, so it is named after the result.
State& own_state(const NodeView& node, const TensorType& type) {
  require(!node.operation.outputs.empty(), "it has no result");
  const std::string key =
      fmt::format("operator {} of subgraph {}", node.operation.outputs[0], node.frame.index);
  for (State& state : node.graph.states) {
    if (state.key != key) continue;
    require(state.before.type() == type, "its state changes its shape");
    return state;
  }
  node.graph.state(key, type);
  return node.graph.states.back();
}

// x after the last `count` samples that came before it, which start as zeros.
Value after_past_samples(const NodeView& node, int64_t count) {
  const Value x = node[0];
  const int64_t axis = checked_axis(-1, x.rank());
  require(count >= 0, "it cannot keep {} samples", count);
  if (count == 0) return x;
  State& past = own_state(node, {x.dtype(), with_dim(x.shape(), axis, count)});
  const Value all = ops::concat({past.after ? past.after : past.before, ops::retag(x, {})}, axis);
  past.after = ops::slice_axis(all, axis, x.dims()[axis], count);
  return all;
}

Results delay(const NodeView& node) {
  const Value all = after_past_samples(node, node.custom_integer("delay_length"));
  return ops::slice_axis(all, all.rank() - 1, 0, node[0].dims().back());
}

// The second result says that the frames are complete.
Results frames(const NodeView& node) {
  const int64_t size = node.custom_integer("frame_size");
  const int64_t step = node.custom_integer("frame_step");
  require(step > 0 && size >= step, "frames of {} cannot be {} apart", size, step);
  if (size > step && node.custom_integer("prefill") == 0)
    fail(Code::unsupported, "only a framer with prefill is supported");
  const Value all = after_past_samples(node, size - step);
  const int last = all.rank() - 1;
  require(node[0].dims()[last] % step == 0, "shape {} is no whole number of steps of {}", node[0].dims(),
          step);
  const Value framed =
      ops::strided(all, spliced(all.dims(), last, last + 1, {node[0].dims()[last] / step, size}),
                   spliced(dense_strides(all.dims()), last, last + 1, {step, 1}));
  return std::vector{framed, ops::full(node.graph, {DType::boolean, node.result(1).shape}, 1)};
}

Results window(const NodeView& node) {
  return ops::window_q15(node[0], node[1], node.custom_integer("shift"));
}

Results auto_scale(const NodeView& node) {
  const Value bits = ops::headroom_q15(node[0]);
  return std::vector{ops::binary(Binary::shift_left, node[0], ops::cast(bits, DType::int16)), bits};
}

// Real and imaginary parts alternate along the last axis.
Results real_transform(const NodeView& node) {
  const Value x = node[0];
  const int64_t length = node.custom_integer("fft_length");
  if (x.dtype() == DType::int32) fail(Code::unsupported, "a transform of int32 samples is not supported");
  if (!is_float(x.dtype())) return ops::rfft_q15(x, length);
  const int64_t axis = checked_axis(-1, x.rank());
  const Value bins = real_dft(x, {axis, length});
  return ops::reshape(bins, with_dim(x.dims(), axis, bins.dims()[axis] * 2));
}

Results energy(const NodeView& node) {
  return ops::energy_q15(node[0], node.custom_integer("start_index"), node.custom_integer("end_index"));
}

Results filter_bank(const NodeView& node) {
  const Value sums = ops::filter_bank(node[0], node[1], node[2], node[3], node[4], node[5]);
  return ops::reshape(sums, {node.custom_integer("num_channels")});
}

Results square_roots(const NodeView& node) { return ops::square_roots(node[0], node[1]); }

Results subtract_noise(const NodeView& node) {
  const auto option = [&](std::string_view key) { return node.custom_integer(key); };
  const NoiseRule rule = {{option("smoothing"), option("alternate_smoothing")},
                          {option("one_minus_smoothing"), option("alternate_one_minus_smoothing")},
                          option("min_signal_remaining"),
                          option("spectral_subtraction_bits"),
                          option("smoothing_bits"),
                          option("clamping") != 0};
  State& noise = own_state(node, {DType::uint32, {option("num_channels")}});
  const Value both = ops::subtract_noise(node[0], noise.after ? noise.after : noise.before, rule);
  noise.after = flattened(ops::slice_axis(both, 0, 1, 1));
  return std::vector{flattened(ops::slice_axis(both, 0, 0, 1)), noise.after};
}

Results normalize_gain(const NodeView& node) {
  return ops::normalize_gain(node[0], node[1], node[2], node.custom_integer("snr_shift"));
}

Results logarithms(const NodeView& node) {
  return ops::logarithms(node[0], node.custom_integer("input_correction_bits"),
                         node.custom_integer("output_scale"));
}

constexpr Operator signal_table[] = {
    {"COMPLEX_ABS", magnitude, Kind::complex},
    {"IMAG", part<1>, Kind::complex},
    {"REAL", part<0>, Kind::complex},
    {"RFFT2D", real_transform_2d, Kind::complex},
    {":SignalDelay", delay},
    {":SignalEnergy", energy},
    {":SignalFftAutoScale", auto_scale},
    {":SignalFilterBank", filter_bank},
    {":SignalFilterBankLog", logarithms},
    {":SignalFilterBankSpectralSubtraction", subtract_noise},
    {":SignalFilterBankSquareRoot", square_roots},
    {":SignalFramer", frames},
    {":SignalPCAN", normalize_gain},
    {":SignalRfft", real_transform},
    {":SignalWindow", window},
};

}  // namespace

std::span<const Operator> signal_operators() { return signal_table; }

}  // namespace sprat::tflite

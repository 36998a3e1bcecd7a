// The routines from samples to features.
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/cortex_m/audio.h"
#include "ops/layout.h"
#include "ops/routine_table.h"

namespace sprat {
namespace {

int32_t within(const char* what, int64_t number, int64_t most = INT32_MAX) {
  require(number >= 0 && number <= most, "{} must be from 0 to {}, not {}", what, most, number);
  return static_cast<int32_t>(number);
}

void require_line(const char* what, Value x, DType dtype) {
  require_operand(what, x, dtype, Dims{x.elements()});
}

Value twiddles_for(Graph& graph, int64_t size) {
  std::vector<int16_t> parts;
  const auto add = [&](double half_turns) {
    const double angle = -std::numbers::pi * half_turns;
    for (const double part : {std::cos(angle), std::sin(angle)})
      parts.push_back(static_cast<int16_t>(std::floor(0.5 + INT16_MAX * part)));
  };
  for (int64_t i = 0; i < size; ++i) add(2 * static_cast<double>(i) / static_cast<double>(size));
  for (int64_t i = 1; i <= size / 2; ++i) add(static_cast<double>(i) / static_cast<double>(size) + 0.5);
  return graph.constant({std::ssize(parts)}, parts);
}

// Each place's digits reversed, in the radices of the stages.
Value starting_order(Graph& graph, int64_t size) {
  std::vector<uint16_t> order;
  for (int64_t place = 0; place < size; ++place) {
    int64_t source = 0;
    for (int64_t span = size; span > 1; span /= 4) {
      const int64_t radix = std::min<int64_t>(span, 4);
      source += place % span / (span / radix) * (size / span);
    }
    order.push_back(static_cast<uint16_t>(source));
  }
  return graph.constant({size}, order);
}

}  // namespace

namespace ops {

Value window_q15(Value samples, Value weights, int64_t shift) {
  require_operand("the samples", samples, DType::int16);
  require_operand("the window", weights, DType::int16,
                  Dims{with_rank(samples, std::max(samples.rank(), 1)).dims().back()});
  return add_routine(RoutineId::window_q15, {samples, weights}, {DType::int16, samples.dims()},
                     cortex_m::AudioParams{{}, within("the shift", shift, 31)});
}

Value headroom_q15(Value samples) {
  require_operand("the samples", samples, DType::int16);
  return add_routine(RoutineId::headroom_q15, {samples}, {DType::int32}, cortex_m::Lines{});
}

Value rfft_q15(Value samples, int64_t length) {
  require_operand("the samples", samples, DType::int16);
  if (length < 4 || length > 65536 || !std::has_single_bit(static_cast<uint64_t>(length)))
    fail(Code::unsupported, "a 16-bit transform's length must be a power of 2 from 4 to 65536, not {}",
         length);
  require(samples.rank() > 0 && samples.dims().back() <= length,
          "shape {} does not fit a transform of length {}", samples.dims(), length);
  Graph& graph = samples.graph();
  graph.charge_table(static_cast<double>(length));
  return add_routine(RoutineId::rfft_q15,
                     {samples, twiddles_for(graph, length / 2), starting_order(graph, length / 2)},
                     {DType::int16, with_dim(samples.dims(), samples.rank() - 1, length + 2)},
                     cortex_m::AudioParams{{}, static_cast<int32_t>(length / 2)},
                     std::bit_width(static_cast<uint64_t>(length)));
}

Value energy_q15(Value bins, int64_t first, int64_t end) {
  require_line("the bins", bins, DType::int16);
  return add_routine(RoutineId::energy_q15, {bins}, {DType::uint32, {bins.elements() / 2}},
                     cortex_m::AudioParams{{}, within("the first bin", first), within("the last bin", end)});
}

Value filter_bank(Value energies, Value falling, Value rising, Value first_bins, Value first_weights,
                  Value widths) {
  require_line("the energies", energies, DType::uint32);
  require_line("the weights", falling, DType::int16);
  require_operand("the weights", rising, DType::int16, falling.dims());
  const int64_t bands = widths.elements().pinned();
  std::vector<Bytes> tables;
  for (const Value table : {first_bins, first_weights, widths}) {
    require_operand("each list of the bands", table, DType::int16, Dims{bands});
    require(table.is_constant(), "the bands must be constant");
    tables.push_back(evaluate(table).aligned(sizeof(int16_t)));
  }
  int64_t widest = 0;
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t width = tables[2].as<int16_t>()[band];
    within("a band's first bin", tables[0].as<int16_t>()[band], energies.elements().pinned() - width);
    within("a band's first weight", tables[1].as<int16_t>()[band], falling.elements().pinned() - width);
    widest = std::max(widest, width);
  }
  return add_routine(RoutineId::filter_bank, {energies, falling, rising, first_bins, first_weights, widths},
                     {DType::uint64, {bands - 1}},
                     cortex_m::AudioParams{{}, within("the channels", bands - 1)}, widest);
}

Value square_roots(Value x, Value shift) {
  require_operand("the input", x, DType::uint64);
  require_operand("the shift", shift, DType::int32);
  return add_routine(RoutineId::square_roots, {x, shift}, {DType::uint32, x.dims()}, cortex_m::Lines{});
}

Value subtract_noise(Value x, Value noise, const NoiseRule& rule) {
  require_line("the input", x, DType::uint32);
  require_operand("the noise", noise, DType::uint32, x.dims());
  const auto share = [](int64_t number) { return static_cast<uint32_t>(within("a share", number)); };
  const cortex_m::NoiseParams params = {{},
                                        {share(rule.signal_shares[0]), share(rule.signal_shares[1])},
                                        {share(rule.noise_shares[0]), share(rule.noise_shares[1])},
                                        share(rule.least_share),
                                        within("a shift", rule.share_bits, 63),
                                        within("a shift", rule.noise_bits, 31),
                                        rule.clamps ? 1 : 0};
  return add_routine(RoutineId::subtract_noise, {x, noise}, {DType::uint32, {2, x.elements()}}, params);
}

Value normalize_gain(Value x, Value noise, Value gains, int64_t shift) {
  require_operand("the input", x, DType::uint32);
  require_operand("the noise", noise, DType::uint32, x.dims());
  require_operand("the gains", gains, DType::int16, Dims{cortex_m::gain_entries});
  return add_routine(RoutineId::normalize_gain, {x, noise, gains}, {DType::uint32, x.dims()},
                     cortex_m::AudioParams{{}, within("the shift", shift, 63)});
}

Value logarithms(Value x, int64_t shift, int64_t scale) {
  require_operand("the input", x, DType::uint32);
  std::vector<uint16_t> bulge;
  for (int i = 0; i <= 128; ++i)
    bulge.push_back(static_cast<uint16_t>(std::lround(65536 * (std::log2(1 + i / 128.0) - i / 128.0))));
  return add_routine(RoutineId::logarithms, {x, x.graph().constant({129}, bulge)}, {DType::int16, x.dims()},
                     cortex_m::AudioParams{{}, within("the shift", shift, 31), within("the scale", scale)});
}

}  // namespace ops
}  // namespace sprat

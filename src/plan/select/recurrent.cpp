// Recurrent layers. recurrent_params.h has the layouts.
#include "ops/recurrent.h"

#include "kernels/recurrent_params.h"
#include "ops/quantize.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

// Fills in the matrices and the strides.
void lay_out(RecurrentParams& p, bool resets_first, bool projects, int64_t lanes) {
  const int64_t columns = recurrent_panel_vectors * lanes;
  const auto matrix = [&](int64_t first_gate, int64_t gates, int32_t outputs, int32_t depth) {
    const int64_t panels = ceil_div(gates * round_up(outputs, lanes), columns);
    const int64_t offset = p.packed_floats;
    p.packed_floats += panels * columns * (int64_t{depth} + 1);
    return GateMatrix{offset, narrow(first_gate), narrow(gates), outputs, depth, narrow(panels)};
  };
  p.first = matrix(0, resets_first ? 2 : gates_of(p.cell), p.size,
                   p.coded ? narrow(round_up(ceil_div(p.width, 4), coded_block) + 2) : p.width);
  p.second = projects ? matrix(0, 1, p.width, p.size) : matrix(2, resets_first ? 1 : 0, p.size, p.width);
  // A product writes whole panels, from the start of any gate.
  p.sums_stride = narrow(gates_of(p.cell) * round_up(p.size, lanes) + columns);
  p.state_stride = narrow(round_up(std::max(p.size, p.width), columns));
}

// Whether `keep_weights_coded` found 8-bit codes behind the weights, with a scale for each output.
bool is_coded(Value weights) {
  // A code less its zero point is at most 255, and the sums have 32 bits.
  constexpr int64_t widest = INT32_MAX / (255 * 255);
  return weights.is(ops::dequantize_axis_op) && weights->inputs.size() == 2 &&
         weights.input(0).dtype() == DType::int16 &&
         weights.input(1).shape() == Shape{weights.shape()[0], 1} && weights.shape()[1] <= widest;
}

// For each output, `depth` words. Its codes came from bytes, so they lie within 255 of the lowest.
Bytes coded_rows(Value weights, int64_t depth) {
  const Bytes codes = evaluate(weights.input(0));
  const Bytes scales = evaluate(weights.input(1));
  const Shape& shape = weights.shape();
  const Buffer words(saturated_size(4 * shape[0] * depth));
  for (int64_t row = 0; row < shape[0]; ++row) {
    const std::span own = codes.as<int16_t>().subspan(row * shape[1], shape[1]);
    const int32_t lowest = std::ranges::min(own);
    std::byte* to = words.data() + 4 * row * depth;
    std::ranges::transform(own, to, [=](int16_t code) { return static_cast<std::byte>(code - lowest); });
    std::memcpy(to + 4 * (depth - 2), &lowest, 4);
    std::memcpy(to + 4 * (depth - 1), scales.data() + 4 * row, 4);
  }
  return words;
}

Packing packing_of(const RecurrentOperands<Value>& in, const RecurrentParams& p, int64_t lanes) {
  Fingerprint key;
  key.mix(KernelId::recurrent_f32);
  for (const int64_t number : {lanes, int64_t{p.first.gates}, int64_t{p.second.gates}, int64_t{p.coded}})
    key.mix(number);
  for (const Value x : {in.weights, in.bias, in.projection}) key.mix(x ? x->fingerprint : Fingerprint());
  return {key, saturated_size(4 * p.packed_floats), [in, p, lanes](std::byte* to) {
            const Bytes weights = p.coded ? coded_rows(in.weights, p.first.depth) : evaluate(in.weights);
            const Bytes bias = in.bias ? evaluate(in.bias) : Bytes();
            const Bytes projection = in.projection ? evaluate(in.projection) : Bytes();
            const auto floats = [](const Bytes& bytes) {
              return bytes.size() == 0 ? nullptr : bytes.as<float>().data();
            };
            pack_recurrent(reinterpret_cast<float*>(to), p, lanes, floats(weights), floats(bias),
                           floats(projection));
          }};
}

}  // namespace

Candidates select_recurrent(const Request& request) {
  // The kernel's strides have 32 bits.
  constexpr int64_t widest = 1 << 24;
  const Value node = request.node;
  if (!node.is(ops::recurrent_op) || node.dtype() != DType::float32 || node.shape()[2] > widest) return {};
  const auto& attrs = node.attrs<RecurrentAttrs>();
  const RecurrentOperands<Value> in = ops::recurrent_operands(node);
  const Shape& shape = node.shape();
  RecurrentParams p = {.cell = attrs.cell,
                       .steps = narrow(shape[0] - 2),
                       .batch = narrow(shape[1]),
                       .size = narrow(in.weights.shape()[0] / gates_of(attrs.cell)),
                       .width = narrow(in.weights.shape()[1]),
                       .clip = attrs.clip.f32(),
                       .memory_clip = attrs.memory_clip.f32(),
                       .backwards = attrs.backwards != 0,
                       .input_forget = attrs.input_forget != 0,
                       .quantizes_state = attrs.quantizes_state != 0};
  std::ranges::transform(attrs.activations, p.activations, [](const GateActivation& activation) {
    return ActivationParams{activation.kind, activation.alpha.f32(), activation.beta.f32()};
  });
  const int64_t lanes = request.target.geometry().lanes();
  const auto is_known = [](Value x) { return !x || x.is_constant(); };
  const bool packed = is_known(in.weights) && is_known(in.bias) && is_known(in.projection);
  // Only x86 multiplies these codes faster than floats.
  const bool has_pair_products = request.target.geometry().vector_bytes >= 32;
  p.coded = p.quantizes_state && packed && has_pair_products && is_coded(in.weights);
  lay_out(p, attrs.cell == Cell::gru && attrs.linear_before_reset == 0, bool{in.projection}, lanes);

  StagePlan stage = {.node = node, .out = {1, 1, shape[0], shape[1], 4 * shape[2]}};
  const auto operand = [&](Value x) -> int8_t {
    if (!x) return -1;
    stage.operands.push_back(x);
    return static_cast<int8_t>(stage.operands.size() - (packed ? 0 : 1));
  };
  p.products = operand(in.products);
  p.weights = operand(packed ? Value() : in.weights);
  p.bias = operand(packed ? Value() : in.bias);
  p.projection = operand(packed ? Value() : in.projection);
  p.output = operand(in.output);
  p.memory = operand(in.memory);
  p.peepholes = operand(in.peepholes);
  p.lengths = operand(in.lengths);
  stage.set_kernel(KernelId::recurrent_f32, p);
  if (packed) stage.packing = packing_of(in, p, lanes);

  // A quantized state has one range for the whole batch.
  stage.channel_step = p.quantizes_state ? 0 : 1;
  const double packing = packed ? 0 : real(p.packed_floats);
  stage.scratch = {.fixed = 4 * packing, .per_channel = 4 * (real(p.sums_stride) + 3 * real(p.state_stride))};
  // A step reads the weights once, and each sequence takes a multiply-add for each of their vectors, and an
  // activation for each vector of sums.
  constexpr int64_t operations_of_an_activation = 20;
  const double vector_cycles = real(p.steps) * request.target.vector_cycles() / real(lanes);
  stage.cycles = {.fixed = 150 + packing + real(p.packed_floats) * vector_cycles,
                  .per_row_and_channel =
                      real(p.packed_floats + operations_of_an_activation * p.sums_stride) * vector_cycles};
  return {stage};
}

}  // namespace sprat

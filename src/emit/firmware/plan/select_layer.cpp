// Convolutions and linear layers, and the packing of their weights.
#include <algorithm>
#include <cmath>

#include "emit/firmware/plan/task.h"
#include "kernels/cortex_m/conv_dsp.h"
#include "kernels/cortex_m/conv_helium.h"
#include "kernels/cortex_m/depthwise_dsp.h"
#include "kernels/cortex_m/depthwise_helium.h"
#include "kernels/cortex_m/layers_f32.h"
#include "ops/conv.h"

namespace sprat::firmware {
namespace {

using namespace cortex_m;

enum class Family { helium, dsp, floats };
enum class Output { half_even, q31, real };

// By Family and Output.
constexpr Kernel dense_kernels[3][3] = {
    {SPRAT_FIRMWARE_KERNEL("conv_helium.h", conv_helium<HalfEvenQuad>),
     SPRAT_FIRMWARE_KERNEL("conv_helium.h", conv_helium<Q31Quad>),
     SPRAT_FIRMWARE_KERNEL("conv_helium.h", conv_helium<RealQuad>)},
    {SPRAT_FIRMWARE_KERNEL("conv_dsp.h", conv_dsp<HalfEvenQuad>),
     SPRAT_FIRMWARE_KERNEL("conv_dsp.h", conv_dsp<Q31Quad>),
     SPRAT_FIRMWARE_KERNEL("conv_dsp.h", conv_dsp<RealQuad>)},
    {{}, {}, SPRAT_FIRMWARE_KERNEL("layers_f32.h", conv_f32)},
};
constexpr Kernel depthwise_kernels[3][3] = {
    {SPRAT_FIRMWARE_KERNEL("depthwise_helium.h", depthwise_helium<HalfEvenQuad>),
     SPRAT_FIRMWARE_KERNEL("depthwise_helium.h", depthwise_helium<Q31Quad>)},
    {SPRAT_FIRMWARE_KERNEL("depthwise_dsp.h", depthwise_dsp<HalfEvenQuad>),
     SPRAT_FIRMWARE_KERNEL("depthwise_dsp.h", depthwise_dsp<Q31Quad>)},
    {{}, {}, SPRAT_FIRMWARE_KERNEL("layers_f32.h", depthwise_f32)},
};

// One output channel's part of a quad.
struct Lane {
  uint32_t bias = 0;
  uint32_t factor = 0;
  int32_t shift = 0;
};

class LayerPacker {
 public:
  LayerPacker(Value node, Core core)
      : node_(node),
        attrs_(node.attrs<ConvAttrs>()),
        family_(node.input(0).dtype() == DType::float32 ? Family::floats
                : core == Core::cortex_m55              ? Family::helium
                                                        : Family::dsp),
        output_(node.dtype() == DType::float32     ? Output::real
                : attrs_.rounding == Rounding::q31 ? Output::q31
                                                   : Output::half_even),
        task_(window_task(node, attrs_.rows)),
        weights_(evaluate(node.input(1))),
        depth_(node.input(1).type().elements() / task_.out.channels) {}

  MaybeTask run() {
    if (!fits_kernels(task_.in, attrs_.rows, attrs_.columns) || !find_lanes()) return std::nullopt;
    const int64_t channels = task_.out.channels;
    const bool is_depthwise = attrs_.groups == channels && channels == task_.in.channels;
    if (is_depthwise && channels >= block_width() && pick(depthwise_kernels).name != nullptr) {
      plan_depthwise();
    } else {
      plan_dense();
    }
    return std::move(task_);
  }

 private:
  const Kernel& pick(const Kernel (&table)[3][3]) const {
    return table[static_cast<int>(family_)][static_cast<int>(output_)];
  }
  int64_t block_width() const { return family_ == Family::helium ? 8 : 4; }
  int32_t pad_code() const { return family_ == Family::floats ? 0 : node_.input(0).quant().zero_point; }
  Axis rows() const { return axis_of(attrs_.rows, task_.in.rows, task_.out.rows); }
  Axis columns() const { return axis_of(attrs_.columns, task_.in.columns, task_.out.columns); }

  // False if a factor is one that the cores' instructions treat differently from the reference.
  bool find_lanes() {
    const Bytes bias = evaluate(node_.input(2));
    for (const uint32_t word : bias.as<uint32_t>()) lanes_.push_back({word});
    if (family_ == Family::floats) return true;
    const Bytes scales = evaluate(node_.input(3));
    const bool shared = node_.input(3).shape()[0] == 1;
    for (size_t output = 0; output < lanes_.size(); ++output) {
      Lane& lane = lanes_[output];
      for (const int8_t weight : weights_.as<int8_t>().subspan(output * depth_, depth_))
        lane.bias -= static_cast<uint32_t>(weight * pad_code());
      const size_t index = shared ? 0 : output;
      if (output_ == Output::q31) {
        const int32_t multiplier = scales.as<int32_t>()[2 * index];
        const int32_t shift = scales.as<int32_t>()[2 * index + 1];
        if (multiplier == INT32_MIN) return false;
        lane.factor = shift < -31 ? 0 : static_cast<uint32_t>(multiplier);
        lane.shift = std::clamp(shift, -31, 31);
      } else {
        const float step = node_.input(0).quant().scale * scales.as<float>()[index];
        const float factor = output_ == Output::real ? step : step / node_.quant().scale;
        if (!std::isfinite(factor)) return false;
        lane.factor = std::bit_cast<uint32_t>(factor);
      }
    }
    return true;
  }

  // Of the outputs from `first` on, `stride` apart. Those from `end` on are zeros.
  void pack_quad(int64_t first, int64_t stride, int64_t end) {
    const auto pack_field = [&](auto field) {
      for (int64_t output = first; output < first + 4 * stride; output += stride)
        append(task_.packed, (output < end ? lanes_[output] : Lane{}).*field);
    };
    pack_field(&Lane::bias);
    if (family_ != Family::floats) pack_field(&Lane::factor);
    if (output_ == Output::q31) pack_field(&Lane::shift);
  }

  // Of the outputs from `first` on, in turn, `run` weights each.
  template <class Stored, class Packed = Stored>
  void pack_weights(int64_t first, int64_t outputs, int64_t end, int64_t run) {
    for (int64_t start = 0; start < depth_ + padding_; start += run) {
      for (int64_t output = first; output < first + outputs; ++output) {
        for (int64_t k = start; k < start + run; ++k) {
          const bool exists = output < end && k < depth_;
          append(task_.packed, exists ? Packed{weights_.as<Stored>()[output * depth_ + k]} : Packed{});
        }
      }
    }
  }

  void plan_depthwise() {
    const int64_t channels = task_.out.channels;
    const int64_t width = block_width();
    for (int64_t block = 0; block < channels; block += width) {
      const int64_t first = std::min(block, channels - width);
      for (int64_t quad = 0; quad < width / 4; ++quad) pack_quad(first + quad, width / 4, channels);
      if (family_ == Family::helium) pack_weights<int8_t>(first, width, channels, 1);
      if (family_ == Family::dsp) pack_weights<int8_t, int16_t>(first, width, channels, 1);
      if (family_ == Family::floats) pack_weights<float>(first, width, channels, 1);
    }
    task_.scratch_bytes =
        depth_ * cortex_m::DepthwiseParams::tap_pointer_bytes + channels * task_.in.element_bytes;
    task_.set_kernel(pick(depthwise_kernels),
                     cortex_m::DepthwiseParams{rows(), columns(), narrow(channels), pad_code(),
                                               limits_of(attrs_.bounds, node_.type())});
  }

  void plan_dense() {
    const int64_t padded = round_up(depth_, family_ == Family::helium ? 16 : family_ == Family::dsp ? 8 : 1);
    padding_ = padded - depth_;
    const int64_t group_outputs = task_.out.channels / attrs_.groups;
    for (int64_t end = group_outputs; end <= task_.out.channels; end += group_outputs) {
      for (int64_t first = end - group_outputs; first < end; first += 4) {
        pack_quad(first, 1, end);
        if (family_ == Family::helium) pack_weights<int8_t>(first, 4, end, 16);
        if (family_ == Family::floats) pack_weights<float>(first, 4, end, 1);
        if (family_ != Family::dsp) continue;
        pack_weights<int8_t>(first, 2, end, 4);
        pack_weights<int8_t>(first + 2, 2, end, 4);
      }
    }

    const auto is_point = [](const Window& window) {
      return window.size == 1 && window.stride == 1 && window.pad_before == 0 && window.pad_after == 0;
    };
    // The DSP kernel reads a window to its padded end.
    const bool direct =
        is_point(attrs_.rows) && is_point(attrs_.columns) && (family_ != Family::dsp || padding_ == 0);
    // Gathered windows cost RAM: about 2 KB of them, and at least a tile.
    const int64_t window_bytes = padded * task_.in.element_bytes;
    const int64_t gathered =
        family_ == Family::dsp ? 2 : std::clamp<int64_t>(2048 / window_bytes / 4 * 4, 4, 16);
    const int64_t batch = std::min(direct ? 64 : gathered, task_.out.rows * task_.out.columns);
    task_.scratch_bytes =
        (direct ? 0 : batch * window_bytes) + (family_ == Family::dsp && batch > 1 ? 4 * padded : 0);
    task_.set_kernel(
        pick(dense_kernels),
        cortex_m::ConvParams{rows(), columns(), narrow(task_.in.channels), narrow(task_.out.channels),
                             narrow(attrs_.groups), narrow(depth_), narrow(padded), narrow(batch),
                             direct ? 1 : 0, pad_code(), limits_of(attrs_.bounds, node_.type())});
  }

  Value node_;
  ConvAttrs attrs_;
  Family family_;
  Output output_;
  Task task_;
  Bytes weights_;
  int64_t depth_;        // Weights of one output.
  int64_t padding_ = 0;  // Zeros after them.
  std::vector<Lane> lanes_;
};

}  // namespace

MaybeTask select_layer(Value node, Core core) {
  if (!node.is(ops::conv_op) && !node.is(ops::linear_op)) return std::nullopt;
  if (!std::all_of(node->inputs.begin() + 1, node->inputs.end(), [](Value v) { return v.is_constant(); }))
    return std::nullopt;
  const bool integer = holds_int8_codes(node.input(0)) && node.input(1).dtype() == DType::int8 &&
                       (holds_int8_codes(node) || node.dtype() == DType::float32);
  if (!integer && node.input(0).dtype() != DType::float32) return std::nullopt;
  return LayerPacker(node, core).run();
}

}  // namespace sprat::firmware

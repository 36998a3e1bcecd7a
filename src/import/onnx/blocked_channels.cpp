// The `com.microsoft.nchwc` operators, which ONNX Runtime's highest level of optimization writes for
// convolutional networks. A tensor that calls itself [N, C, H, W] lies as [N, C / block, H, W, block] there.
// Each operator here undoes that layout and makes it again, and the passes cancel the pairs.
#include <cmath>

#include "import/onnx/interpreter.h"
#include "import/onnx/operators.h"

namespace sprat::onnx {
namespace {

// A block is as wide as the vectors of the CPU that wrote the file, and the file does not say which it was.
constexpr int64_t narrow_block = 8;
constexpr int64_t wide_block = 16;

// The weights tell, since the outputs of a trained layer differ in scale, and the outputs of a block are
// adjacent. So of 32 adjacent weights, those that lie a block apart have like scales throughout the block.
class BlockEvidence {
 public:
  void add(const StoredTensor& weights) {
    constexpr int64_t period = 2 * wide_block;
    constexpr int64_t least_turns = 16;
    // So many belong to the first block, whichever width it has.
    const int64_t turns = narrow_block * weights.shape.product(1, 4) / period;
    if (turns < least_turns || weights.bytes.size() < byte_size(DType::float32, turns * period)) return;
    double scales[period] = {};
    for (int64_t i = 0; i < turns * period; ++i) {
      float weight = 0;
      std::memcpy(&weight, weights.bytes.data() + i * int64_t{sizeof weight}, sizeof weight);
      scales[i % period] += std::fabs(weight);
    }
    const auto unlikeness = [&](int64_t a, int64_t b) {
      const double share = (scales[a] - scales[b]) / (scales[a] + scales[b]);
      return std::isnan(share) ? 0 : share * share * static_cast<double>(turns);
    };
    for (int64_t i = 0; i < period; ++i) {
      neighbours_ += unlikeness(i, i ^ 1);
      narrow_ += unlikeness(i, i ^ narrow_block);
      wide_ += unlikeness(i, i ^ wide_block);
    }
    ++layers_;
  }

  // Weights a wide block apart belong to one output either way, so they show how much is chance.
  std::optional<int64_t> block() const {
    constexpr int least_layers = 4;
    const double signal = neighbours_ - wide_;
    if (layers_ < least_layers || signal <= 2 * wide_) return std::nullopt;
    if (narrow_ - wide_ < signal / 4) return narrow_block;
    return narrow_ - wide_ > signal / 2 ? std::optional(wide_block) : std::nullopt;
  }

 private:
  double neighbours_ = 0;
  double narrow_ = 0;
  double wide_ = 0;
  int layers_ = 0;
};

int64_t find_block(const Body& body) {
  BlockEvidence evidence;
  for (const Operation& operation : body.operations) {
    if (operation.domain != blocked_domain || operation.type != "Conv" || operation.inputs.size() < 2)
      continue;
    const auto found = body.initializers.find(operation.inputs[1]);
    if (found == body.initializers.end() || found->second.shape.rank() != 4) continue;
    // Outputs are padded to whole blocks.
    if (found->second.shape[0] % wide_block != 0) return narrow_block;
    evidence.add(found->second);
  }
  if (const std::optional<int64_t> block = evidence.block()) return *block;
  fail(Code::unsupported,
       "the file is laid out for one CPU, and does not show whether in blocks of {} or {} channels. Use the "
       "original, or save it with ORT_ENABLE_EXTENDED",
       narrow_block, wide_block);
}

int64_t block_of(const NodeView& node) {
  std::optional<int64_t>& block = node.interpreter.channel_block;
  if (!block) block = find_block(node.scope.body);
  return *block;
}

// To and from [N, C, H, W] in its usual order.
Value unblocked(Value x, int64_t block) {
  const Dims& shape = x.dims();
  require(x.rank() == 4 && shape[1] % block == 0, "shape {} does not hold blocks of {} channels", shape,
          block);
  return ops::reshape(
      ops::move_axis(ops::reshape(x, {shape[0], shape[1] / block, shape[2], shape[3], block}), 4, 2), shape);
}

Value blocked(Value x, int64_t block) {
  require(x.rank() == 4, "shape {} is not a batch of images", x.dims());
  const Dim blocks = ceil_div(x.dims()[1], block);
  x = ops::pad(x, {0, 0, 0, 0}, {0, blocks * block - x.dims()[1], 0, 0});
  const Dims& shape = x.dims();
  return ops::reshape(ops::move_axis(ops::reshape(x, {shape[0], blocks, block, shape[2], shape[3]}), 2, 4),
                      shape);
}

Results reorder_input(const NodeView& node) {
  return blocked(node.flag("channels_last") ? channels_first(node[0]) : node[0], block_of(node));
}

Results reorder_output(const NodeView& node) {
  const Value y = ops::slice_axis(unblocked(node[0], block_of(node)), 1, 0, node.integer("channels"));
  return node.flag("channels_last") ? channels_last(y) : y;
}

// A layer with fewer inputs than a block reads a plain image. Its weights, and a depthwise layer's, have
// blocks of outputs. Any other's have blocks of inputs too.
Results blocked_conv(const NodeView& node) {
  const int64_t block = block_of(node);
  const Shape& shape = node[1].shape();
  require(shape.rank() == 4, "weights {} are not those of a convolution over images", shape);
  const int64_t input_block = shape[1] < block ? 1 : block;
  const Value stored = ops::reshape(
      node[1], {shape[0] / block, shape[1] / input_block, shape[2] * shape[3], input_block, block});
  const Value weights = ops::reshape(ops::transpose(stored, {0, 4, 1, 3, 2}), shape);
  const bool plain = input_block == 1 && node.integer("group", 1) == 1;
  const Value y =
      lower_as("Conv", node.with({plain ? node[0] : unblocked(node[0], block), weights, node.optional(2)}))
          .first();
  return blocked(activated(node.has(3) ? y + unblocked(node[3], block) : y, node), block);
}

Value unblocked_as(Name name, const NodeView& node, std::vector<Value> others = {}) {
  others.insert(others.begin(), unblocked(node[0], block_of(node)));
  return blocked(lower_as(name, node.with(others)).first(), block_of(node));
}

Results blocked_max_pool(const NodeView& node) { return unblocked_as("MaxPool", node); }
Results blocked_average_pool(const NodeView& node) { return unblocked_as("AveragePool", node); }
Results blocked_global_max_pool(const NodeView& node) { return unblocked_as("GlobalMaxPool", node); }
Results blocked_global_average_pool(const NodeView& node) { return unblocked_as("GlobalAveragePool", node); }

Results blocked_upsample(const NodeView& node) {
  const Attribute asymmetric = {.texts = {"asymmetric"}};
  const Attribute floor = {.texts = {"floor"}};
  NodeView resize = node;
  resize.opset = 13;
  resize.attributes.erase("scales");
  resize.attributes.emplace("coordinate_transformation_mode", &asymmetric);
  resize.attributes.emplace("nearest_mode", &floor);
  return unblocked_as("Resize", resize,
                      {{}, ops::cast(integer_list(node.graph, node.integers("scales")), DType::float32)});
}

constexpr Name pooling =
    "auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides";

constexpr Operator blocked_table[] = {
    {"AveragePool", blocked_average_pool, 1, pooling},
    {"Conv", blocked_conv, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"GlobalAveragePool", blocked_global_average_pool},
    {"GlobalMaxPool", blocked_global_max_pool},
    {"MaxPool", blocked_max_pool, 1, pooling},
    {"ReorderInput", reorder_input, 1, "channels_last"},
    {"ReorderOutput", reorder_output, 1, "channels channels_last"},
    {"Upsample", blocked_upsample, 1, "coordinate_transformation_mode mode scales"},
};

}  // namespace

std::span<const Operator> blocked_channel_operators() { return blocked_table; }

}  // namespace sprat::onnx

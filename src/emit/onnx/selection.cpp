// Sorting, and picking elements by their values: a model's post-processing.
#include "emit/onnx/writer.h"
#include "ops/nonzero.h"
#include "ops/roi_align.h"
#include "ops/suppress.h"

namespace sprat::emit {
namespace {

// As the length of the list, which a reader knows for a count and need not stop for twice.
Written write_count_nonzero(Writer& writer, Value node) {
  return {writer.message.add("Size", {writer.true_positions(writer.stored(node.input(0)))}), {}};
}

// ONNX's lists are as long as what they find, and the primitives' are cut or filled up with -1.
Written filled_up(Writer& writer, const Name& list, Value node) {
  Message& message = writer.message;
  const Name missing = message.add("Sub", {writer.numbers(node.dims()), message.add("Shape", {list})});
  const Name pads = message.add("Concat", {writer.numbers(Dims(filled_shape(node.rank(), 0))), missing},
                                {{"axis", int64_t{0}}});
  return {message.add("Pad", {list, pads, message.scalar<int64_t>(-1)}), identity_order(node.rank())};
}

Written write_nonzero(Writer& writer, Value node) {
  const Name places = writer.true_positions(writer.stored(node.input(0)));
  return filled_up(writer, writer.message.add("Squeeze", {places, writer.message.integers({0})}), node);
}

Written write_argsort(Writer& writer, Value node) {
  Message& message = writer.message;
  const Value x = node.input(0);
  const Shape order = identity_order(node.rank());
  const int64_t largest = node.attrs<ArgsortAttrs>().descending;
  Name keys = writer.stored(x);
  if (!is_float(x.dtype()) && bit_width(x.dtype()) < 32) keys = message.cast(keys, DType::int32);
  return {
      message.add("TopK", {keys, writer.numbers(Dims{node.dims().back()})}, {{"largest", largest}}, 2) + ".1",
      order};
}

Written write_suppress(Writer& writer, Value node) {
  const auto threshold = [&](size_t index) {
    return index < node->inputs.size() ? writer.reshaped(writer.stored(node.input(index)), Dims{1}) : Name();
  };
  const Name kept = writer.message.add("NonMaxSuppression",
                                       {writer.stored(node.input(0)), writer.stored(node.input(1)),
                                        writer.numbers(Dims{node->word(0)}), threshold(2), threshold(3)});
  return filled_up(writer, kept, node);
}

Written write_roi_align(Writer& writer, Value node) {
  const auto& attrs = node.attrs<RoiAlignAttrs>();
  return {writer.message.add("RoiAlign",
                             {writer.stored(node.input(0), channels_first()), writer.stored(node.input(1)),
                              writer.stored(node.input(2))},
                             {{"coordinate_transformation_mode",
                               std::string(attrs.half_pixel != 0 ? "half_pixel" : "output_half_pixel")},
                              {"mode", std::string(attrs.maximum != 0 ? "max" : "avg")},
                              {"output_height", attrs.rows},
                              {"output_width", attrs.columns},
                              {"sampling_ratio", attrs.samples},
                              {"spatial_scale", attrs.scale.f32()}}),
          identity_order(4)};
}

constexpr Lowering selection_table[] = {{&ops::argsort_op, write_argsort},
                                        {&ops::count_nonzero_op, write_count_nonzero},
                                        {&ops::nonzero_op, write_nonzero},
                                        {&ops::roi_align_op, write_roi_align},
                                        {&ops::suppress_op, write_suppress}};

}  // namespace

std::span<const Lowering> selection_lowerings() { return selection_table; }

}  // namespace sprat::emit

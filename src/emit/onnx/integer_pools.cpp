#include "emit/onnx/integer_pools.h"

namespace sprat::emit {
namespace {

Name padded(Message& message, const Name& x, const Shape& before, const Shape& after, int64_t value) {
  return message.add("Pad", {x, message.integers({0, 0, before[0], before[1], 0, 0, after[0], after[1]}),
                             message.scalar(value)});
}

// Joins each window's taps, along the rows and then along the columns.
Name over_windows(Message& message, const char* join, Name x, const PoolAttrs& attrs) {
  for (const auto& [window, axis] : {std::pair(attrs.rows, 2), std::pair(attrs.columns, 3)}) {
    Name joined;
    for (int64_t offset = 0; offset < window.span(); offset += window.dilation) {
      const int64_t end = offset + 1 == window.span() ? INT64_MAX : offset + 1 - window.span();
      const Name tap = message.add("Slice", {x, message.integers({offset}), message.integers({end}),
                                             message.integers({axis}), message.integers({window.stride})});
      joined = joined.empty() ? tap : message.add(join, {joined, tap});
    }
    x = joined;
  }
  return x;
}

}  // namespace

bool is_wide_integer(Value x) { return !x.quant() && !is_float(x.dtype()) && bit_width(x.dtype()) > 16; }

Name integer_pool(Writer& writer, Value node, const Name& x, const Shape& overhang) {
  Message& message = writer.message;
  const auto& attrs = node.attrs<PoolAttrs>();
  const Shape before = {attrs.rows.pad_before, attrs.columns.pad_before};
  const Shape after = {attrs.rows.pad_after, attrs.columns.pad_after};
  const Name wide = message.cast(x, DType::int64);
  if (node.is(ops::max_pool_op))
    return over_windows(message, "Max", padded(message, wide, before, after, INT64_MIN), attrs);
  const auto sums = [&](const Name& terms, int64_t padding) {
    return over_windows(message, "Add",
                        padded(message, padded(message, terms, before, after, padding), {0, 0}, overhang, 0),
                        attrs);
  };
  const Name ones = message.add("Expand", {message.scalar<int64_t>(1), message.add("Shape", {x})});
  return message.add("Div",
                     {sums(wide, 0), attrs.divisor != 0 ? message.scalar(attrs.divisor)
                                                        : sums(ones, attrs.count_padding != 0 ? 1 : 0)});
}

}  // namespace sprat::emit

#include "passes/run_time_codes.h"

#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

Value number_of(Value node) { return ops::reshape(node.input(1), {}); }

}  // namespace

bool is_by_number(Value node, Binary kind) { return is_binary(node, kind) && node.input(1).elements() == 1; }

std::optional<RunTimeCodes> run_time_codes(Value value) {
  Value x = under_reshape(value);
  if (x.is(ops::transpose_op)) {
    // The layout passes have carried it past the arithmetic. The codes can make the same move.
    std::optional<RunTimeCodes> coded =
        x.input(0).is(ops::transpose_op) ? std::nullopt : run_time_codes(x.input(0));
    if (!coded) return std::nullopt;
    const Value codes = ops::reshape(under_reshape(coded->steps).input(0), x.input(0).dims());
    coded->steps =
        ops::reshape(ops::dequantize(ops::transpose(codes, x.attrs<TransposeAttrs>().order)), value.dims());
    return coded;
  }
  Value step;
  if (is_by_number(x, Binary::multiply)) {
    step = number_of(x);
    x = under_reshape(x.input(0));
  }
  if (!is_by_number(x, Binary::subtract) || x.input(1).is_constant()) return std::nullopt;
  const Value steps = under_reshape(x.input(0));
  if (!steps.is(ops::dequantize_op) || !is_8_bit(steps.input(0).dtype()) ||
      steps.input(0).quant() != Quant{1, 0})
    return std::nullopt;
  return RunTimeCodes{ops::reshape(steps, value.dims()), number_of(x), step};
}

}  // namespace sprat::passes

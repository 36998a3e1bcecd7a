#include "import/lower/recurrent.h"

#include "import/lower/compose.h"
#include "import/lower/run_time_quant.h"

namespace sprat::lower {

Recurrence recurrent(Value x, RecurrentLayer layer) {
  require(x.rank() == 3 && is_float(x.dtype()),
          "a recurrent layer needs floats of shape [steps, batch, inputs], not {} of shape {}", x.dtype(),
          x.dims());
  RecurrentOperands<Value>& in = layer.operands;
  for (Value* operand : {&layer.input_weights, &layer.input_bias, &in.weights, &in.bias, &in.output,
                         &in.memory, &in.peepholes, &in.projection}) {
    if (*operand) *operand = widen(*operand);
  }
  for (Value* state : {&in.output, &in.memory}) {
    if (*state && state->rank() == 3) *state = without_axis(*state, 0);
  }
  in.products = ops::linear(layer.attrs.quantizes_state != 0 ? round_dynamically(x) : widen(x),
                            {layer.input_weights, layer.input_bias});
  const Value all = ops::recurrent(in, layer.attrs);

  const auto rows = [&](Dim first, Dim count, Dim size) {
    return ops::narrow(ops::slice(all, {first, 0, 0}, {count, x.dims()[1], size}), x.dtype());
  };
  const Dim steps = x.dims()[0];
  const Dims& matrix = in.weights.dims();
  return {rows(0, steps, matrix[1]), rows(steps, 1, matrix[1]),
          layer.attrs.cell == Cell::lstm ? rows(steps + 1, 1, matrix[0] / gates_of(Cell::lstm)) : Value()};
}

}  // namespace sprat::lower

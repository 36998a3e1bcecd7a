// A product of two dequantized activations becomes a product of their codes.
#include <cmath>

#include "ops/coded_matmul.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace sprat::passes {
namespace {

Value activation_codes(Value operand) {
  const Value reals = under_reshape(operand);
  return reals.is(ops::dequantize_op) && holds_codes(reals.input(0)) ? reals.input(0) : Value();
}

}  // namespace

bool multiply_activations(Graph& graph) {
  return rewrite(graph, [](Value node) {
    if (!node.is(ops::matmul_op) || node.dtype() != DType::float32) return Value();
    const Value a = activation_codes(node.input(0));
    const Value b = activation_codes(node.input(1));
    if (!a || !b || !std::isnormal(a.quant().scale * b.quant().scale) ||
        node.input(0).dims().back() > ops::deepest_coded_matmul)
      return Value();
    return ops::coded_matmul(ops::reshape(a, node.input(0).dims()), ops::reshape(b, node.input(1).dims()),
                             node.attrs<MatmulAttrs>().transposed_b != 0);
  });
}

}  // namespace sprat::passes

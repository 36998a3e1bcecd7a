// The elementwise operators on float32 that `select_arithmetic` leaves.
#include <algorithm>

#include "kernels/pointwise_params.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "plan/select/select.h"

namespace sprat {
namespace {

constexpr std::pair<Unary, Function> functions[] = {
    {Unary::reciprocal, Function::reciprocal},
    {Unary::sqrt, Function::sqrt},
    {Unary::rsqrt, Function::rsqrt},
    {Unary::log, Function::log},
    {Unary::log1p, Function::log1p},
    {Unary::erf, Function::erf},
    {Unary::elu, Function::elu},
    {Unary::floor, Function::floor},
    {Unary::ceil, Function::ceil},
    {Unary::round, Function::round},
    {Unary::sin, Function::sin},
    {Unary::cos, Function::cos},
};

// The last two swap their operands.
constexpr std::pair<Binary, Combination> combinations[] = {
    {Binary::add, Combination::add},
    {Binary::subtract, Combination::subtract},
    {Binary::multiply, Combination::multiply},
    {Binary::divide, Combination::divide},
    {Binary::minimum, Combination::minimum},
    {Binary::maximum, Combination::maximum},
    {Binary::pow, Combination::pow},
    {Binary::equal, Combination::equal},
    {Binary::not_equal, Combination::not_equal},
    {Binary::less, Combination::less},
    {Binary::less_equal, Combination::less_equal},
    {Binary::greater, Combination::less},
    {Binary::greater_equal, Combination::less_equal},
};

Candidates select_function(const Request& request) {
  const auto& attrs = request.node.attrs<UnaryAttrs>();
  const auto* found = std::ranges::find(functions, attrs.kind, &std::pair<Unary, Function>::first);
  if (found == std::end(functions) || (attrs.kind == Unary::elu && !(attrs.beta > 0))) return {};
  StagePlan stage = elementwise_stage(request, request.node.input(0), 30);
  stage.set_kernel(KernelId::function_f32,
                   FunctionParams{stage.out.extent(), found->second, attrs.alpha.f32(), attrs.beta.f32()});
  return {stage};
}

StagePlan combine_stage(Value node, std::vector<Value> operands, Combination kind, const Bounds& bounds) {
  StagePlan stage = {.node = node, .operands = std::move(operands), .out = Image::of(node.type())};
  CombineParams params = {{stage.out.rows, stage.out.row_bytes()}, kind, output_range(bounds, {}), {1}};
  int merged = 0;
  for (int axis = node.rank() - 1; axis >= 0; --axis) {
    if (node.shape()[axis] == 1) continue;
    int32_t strides[CombineParams::max_operands] = {};
    bool continues = true;
    for (size_t i = 0; i < stage.operands.size(); ++i) {
      strides[i] = narrow(broadcast_strides(stage.operands[i].shape())[axis]);
      continues = continues && (strides[i] == 0) == (params.strides[merged][i] == 0);
    }
    if (!continues && params.sizes[merged] > 1) params.sizes[++merged] = 1;
    if (params.sizes[merged] == 1) std::ranges::copy(strides, params.strides[merged]);
    params.sizes[merged] *= narrow(node.shape()[axis]);
  }
  stage.set_kernel(KernelId::combine_f32, params);
  const double elements = real(stage.out.columns * stage.out.channels);
  stage.cycles = {.fixed = 100, .per_row = elements * (0.25 + 30.0 / params.sizes[0])};
  return stage;
}

Candidates select_combination(Value node) {
  const auto& [kind, bounds] = node.attrs<BinaryAttrs>();
  const auto* found = std::ranges::find(combinations, kind, &std::pair<Binary, Combination>::first);
  if (found == std::end(combinations) || (kind >= Binary::equal && !bounds.unbounded())) return {};
  std::vector<Value> operands = node->inputs;
  if (kind >= Binary::greater) std::swap(operands[0], operands[1]);
  return {combine_stage(node, std::move(operands), found->second, bounds)};
}

}  // namespace

Candidates select_pointwise(const Request& request) {
  const Value node = request.node;
  if (node->inputs.empty() || node->inputs.back().dtype() != DType::float32) return {};
  if (node.is(ops::unary_op)) return select_function(request);
  if (node.is(ops::binary_op)) return select_combination(node);
  if (!node.is(ops::where_op)) return {};
  return {combine_stage(node, {node.input(1), node.input(2), node.input(0)}, Combination::where, {})};
}

}  // namespace sprat

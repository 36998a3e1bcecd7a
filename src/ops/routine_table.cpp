// A routine's attributes are its multiply-adds for each element, the size of its parameters, and those.
#include "ops/routine_table.h"

#include <algorithm>

#include "kernels/cortex_m/audio.h"
#include "kernels/cortex_m/streaming.h"

namespace sprat {
namespace {

constexpr size_t params_word = 2;
constexpr size_t largest_params = 256;

void fill_params(std::byte* params, const int64_t* attributes, const Shape& first_operand) {
  std::memcpy(params, attributes + params_word, static_cast<size_t>(attributes[1]));
  const int last = std::max(first_operand.rank() - 1, 0);
  const cortex_m::Lines lines = {static_cast<int32_t>(first_operand.product(0, last)),
                                 static_cast<int32_t>(first_operand.product(last, first_operand.rank()))};
  std::memcpy(params, &lines, sizeof lines);
}

Status run_routine(KernelFn kernel, const Call& call) {
  alignas(int64_t) std::byte params[largest_params];
  fill_params(params, static_cast<const int64_t*>(call.attributes), call.in[0].shape);
  const std::byte* operands[max_node_inputs] = {};
  std::ranges::transform(call.in, operands,
                         [](const TensorView& operand) { return operand.as<std::byte>(); });
  return kernel({.params = params, .operands = operands, .output = call.out.as<std::byte>()});
}

int64_t routine_macs(const Node& node) { return node.type.elements() * node.attributes[0]; }

#define SPRAT_ROUTINE(header, id, ...)                                                      \
  {{.name = #id,                                                                            \
    .reference = [](const Call& call) { return run_routine(cortex_m::__VA_ARGS__, call); }, \
    .macs = routine_macs},                                                                  \
   cortex_m::__VA_ARGS__,                                                                   \
   header,                                                                                  \
   #__VA_ARGS__},
constexpr Routine routines[] = {SPRAT_ROUTINES(SPRAT_ROUTINE)};
#undef SPRAT_ROUTINE

}  // namespace

const Routine& routine_with(RoutineId id) { return routines[static_cast<size_t>(id)]; }

const Routine* routine_of(Value node) {
  const auto* found = std::ranges::find_if(routines, [&](const Routine& each) { return node.is(each.op); });
  return found == std::end(routines) ? nullptr : found;
}

std::vector<std::byte> routine_params(Value node) {
  std::vector<std::byte> params(static_cast<size_t>(node->attributes[1]));
  fill_params(params.data(), node->attributes.data(), node.input(0).shape());
  return params;
}

Value add_routine(RoutineId id, std::vector<Value> operands, const OpenType& type,
                  std::span<const std::byte> params, int64_t macs) {
  static_assert(sizeof(cortex_m::LstmParams) <= largest_params);
  const Op& op = routine_with(id).op;
  for (const Value operand : operands)
    require(!operand.is_empty(), "{} cannot take the empty shape {}", op.name, operand.dims());
  std::vector<int64_t> words(params_word + (params.size() + 7) / 8);
  words[0] = macs;
  words[1] = std::ssize(params);
  std::memcpy(words.data() + params_word, params.data(), params.size());
  Graph& graph = operands[0].graph();
  return graph.add_open(op, std::move(operands), type, {words.begin(), words.end()});
}

void require_operand(const char* what, Value x, DType dtype, const std::optional<Dims>& shape) {
  require(x.dtype() == dtype, "{} must be {}, not {}", what, dtype, x.dtype());
  require(!shape || x.dims() == *shape, "{} must have shape {}, not {}", what, shape.value_or(Dims()),
          x.dims());
}

}  // namespace sprat

#include "emit/firmware/plan/lower.h"

#include <algorithm>
#include <map>

#include "ops/codes.h"
#include "ops/layout.h"
#include "ops/routines.h"

namespace sprat::firmware {
namespace {

// Placing blocks takes quadratic time.
constexpr size_t most_tasks = 4096;
// The kernels count bytes in 32 bits.
constexpr size_t most_tensor_bytes = size_t{1} << 28;

Value copy_of(Value source) {
  source.graph().continue_layer(source);
  const Value copy = source.graph().add(ops::strided_op, {source}, source.type(),
                                        StridedAttrs{0, dense_strides(source.shape())});
  copy->constant = false;
  return copy;
}

bool is_computed(Value node) { return !node.is_constant() && node->op->reference != nullptr; }

// The binary kernels stream an operand of the result's shape.
void widen_an_operand(Value node) {
  if (!is_computed(node) || (!node.is(ops::binary_op) && !node.is(ops::quantized_binary_op))) return;
  if (node.input(0).shape() == node.shape() || node.input(1).shape() == node.shape()) return;
  node.graph().continue_layer(node);
  Value& operand = node->inputs[node.input(0).is_constant() ? 1 : 0];
  operand = ops::broadcast_to(operand, node.shape());
}

// No run fails halfway here, so each state is written as soon as its old value has been read for the last
// time. Its new value then does not take up RAM beside it until the end.
std::vector<Value> with_state_writes(Graph& graph, const std::vector<Value>& nodes) {
  std::map<size_t, size_t> done;  // For each node, where it is computed, or a state last read.
  for (size_t i = 0; i < nodes.size(); ++i) {
    done.emplace(nodes[i]->id, i);
    for (const Value operand : nodes[i]->inputs) {
      if (storage_of(operand).is(state_op)) done[storage_of(operand)->id] = i;
    }
  }
  std::vector<std::vector<Value>> writes(nodes.size());
  for (State& state : graph.states) {
    if (!state.after) continue;
    const size_t at = std::max(done[state.before->id], done[state.after->id]);
    writes[at].push_back(state.after = copy_of(state.after));
  }
  std::vector<Value> order;
  for (size_t i = 0; i < nodes.size(); ++i) {
    order.push_back(nodes[i]);
    order.insert(order.end(), writes[i].begin(), writes[i].end());
  }
  return order;
}

std::vector<Value> schedule(Graph& graph) {
  for (const Value node : graph.schedule()) widen_an_operand(node);
  for (Value& output : graph.outputs) {
    if (output.is_constant() || storage_of(output).is(state_op)) output = copy_of(output);
  }
  for (State& state : graph.states) {
    if (!state.after) continue;
    if (state.after.type().bytes() != state.before.type().bytes()) {
      fail(Code::unsupported, "state '{}' changes its shape from {} to {}", printable(state.key),
           state.before.shape(), state.after.shape());
    }
    // Another state's old value must be saved before that state is written.
    if (storage_of(state.after).is(state_op)) state.after = copy_of(state.after);
  }
  return with_state_writes(graph, graph.schedule());
}

Task routine_task(Value node, const Routine& routine) {
  Task task = whole_task(node);
  task.kernel = {routine.kernel, routine.header, routine.name};
  task.params = routine_params(node);
  return task;
}

MaybeTask select(Value node, Value previous, Core core) {
  const auto empty = [](Value operand) { return operand.type().elements() == 0; };
  if (node->inputs.empty() || std::ranges::any_of(node->inputs, empty)) return std::nullopt;
  if (const Routine* routine = routine_of(node)) return routine_task(node, *routine);
  if (MaybeTask task = select_layer(node, core)) return task;
  if (MaybeTask task = select_layout(node)) return task;
  if (MaybeTask task = select_pool(node)) return task;
  return select_elementwise(node, previous);
}

// "binary less (float32, float32 to bool)".
std::string signature_of(Value node) {
  std::string text = node->op->name;
  if (node.is(ops::unary_op)) text = name_of(node.attrs<UnaryAttrs>().kind);
  if (node.is(ops::binary_op)) text = name_of(node.attrs<BinaryAttrs>().kind);
  const char* separator = " (";
  for (const Value operand : node->inputs)
    text += std::exchange(separator, ", ") + std::string(name_of(operand.dtype()));
  return text + fmt::format("{}to {})", node->inputs.empty() ? " (" : " ", node.dtype());
}

}  // namespace

std::vector<Task> lower(Graph& graph, Core core) {
  const std::vector<Value> order = schedule(graph);
  for (const Value node : order) {
    if (node.type().bytes() > most_tensor_bytes) {
      fail(Code::limit_exceeded, "{}: a tensor of {} bytes is too large for firmware, where the limit is {}",
           printable(graph.layer_name(node)), node.type().bytes(), most_tensor_bytes);
    }
  }
  std::vector<Task> tasks;
  std::map<std::string, std::vector<Value>> refused;
  size_t packed_bytes = 0;
  for (const Value node : order) {
    if (!is_computed(node) || node.type().bytes() == 0) continue;
    if (MaybeTask task = select(node, tasks.empty() ? Value() : tasks.back().node, core)) {
      packed_bytes += task->packed.size();
      tasks.push_back(*std::move(task));
    } else {
      refused[signature_of(node)].push_back(node);
    }
    if (tasks.size() > most_tasks || packed_bytes > most_tensor_bytes) {
      fail(Code::limit_exceeded,
           "the model is too large for firmware, which may have {} layers and {} bytes of weights",
           most_tasks, most_tensor_bytes);
    }
  }
  if (refused.empty()) return tasks;
  std::string list;
  for (const auto& [signature, nodes] : refused) {
    list += fmt::format("\n  {} in {}", signature, printable(graph.layer_name(nodes[0])));
    if (nodes.size() > 1) list += fmt::format(" and {} more", nodes.size() - 1);
  }
  fail(Code::unsupported,
       "firmware has no kernel for:{}\nExport the model without them, and do that part in your own code",
       list);
}

}  // namespace sprat::firmware

// The inputs and outputs of a written file: their layout, and their scales.
#include <set>

#include "emit/legalize/steps.h"

namespace sprat::emit {
namespace {

// Whether it leaves each of an image's four axes where it is.
bool keeps_axes(Value node) {
  if (node.rank() != 4 || node->inputs.empty() || node.input(0).rank() != 4) return false;
  if (node.is(ops::view_op)) return same(node.dims(), node.input(0).dims());
  return passes::elementwise_operands(node) > 0 || node.is(ops::pad_op) || node.is(ops::slice_op) ||
         node.is(ops::strided_op) || node.is(ops::concat_op) || node.is(ops::reduce_op) ||
         node.is(ops::gather_op);
}

bool is_image_operator(Value node) {
  return node.is(ops::conv_op) || node.is(ops::max_pool_op) || node.is(ops::avg_pool_op) ||
         node.is(ops::resize_op);
}

// A transpose that moves only axes of size 1 has become a view.
bool is_turn(Value node, const Shape& order) {
  if (node.is(ops::transpose_op)) return node.attrs<TransposeAttrs>().order == order;
  if (!node.is(ops::view_op) || node.input(0).rank() != 4) return false;
  const Dims& before = node.input(0).dims();
  return same(node.dims(), permuted(before, order)) && !same(node.dims(), before) &&
         keeps_element_order(before, order);
}

// By id, the nodes that are images with their channels first: those that a transpose ties to a convolution,
// a pool or a resize.
std::vector<bool> channels_first_images(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  std::vector<bool> last(graph.node_count());
  std::vector<bool> first(graph.node_count());
  for (const Value node : order) {
    last[node->id] = is_image_operator(node);
    for (const Value x : node->inputs) {
      if (keeps_axes(node)) last[node->id] = last[node->id] || last[x->id];
      if (keeps_axes(node) ? first[x->id] : last[x->id] && is_turn(node, {0, 3, 1, 2}))
        first[node->id] = true;
    }
  }
  std::vector<bool> read_last(graph.node_count());
  std::vector<bool> read_first(graph.node_count());
  for (auto reader = order.rbegin(); reader != order.rend(); ++reader) {
    const Value node = *reader;
    if (is_image_operator(node)) read_last[node.input(0)->id] = true;
    for (const Value x : node->inputs) {
      if (keeps_axes(node) && read_last[node->id]) read_last[x->id] = true;
      if (keeps_axes(node) ? read_first[node->id] : read_last[node->id] && is_turn(node, {0, 2, 3, 1}))
        read_first[x->id] = true;
    }
  }
  for (const Value input : graph.inputs) first[input->id] = input.rank() == 4 && read_first[input->id];
  return first;
}

void replace_everywhere(Graph& graph, const std::vector<Value>& order, Value old, Value fresh) {
  for (const Value node : order) std::ranges::replace(node->inputs, old, fresh);
  std::ranges::replace(graph.outputs, old, fresh);
}

bool only_rearranges(Value node) {
  return node.is(ops::view_op) ? node.dtype() == node.input(0).dtype() : passes::only_moves_elements(node);
}

// An input gets a Quant if its integers are only ever moved about and then given that one.
void tag_input(const std::vector<Value>& order, Value input) {
  std::vector<Value> plain = {input};
  std::set<size_t> ids = {input->id};
  std::optional<Quant> quant;
  for (const Value node : order) {
    const auto reads = std::ranges::count_if(node->inputs, [&](Value x) { return ids.contains(x->id); });
    if (reads == 0) continue;
    if (reads > 1 || !ids.contains(node.input(0)->id) || !only_rearranges(node)) return;
    if (node.quant() && quant.value_or(node.quant()) != node.quant()) return;
    if (node.quant()) {
      quant = node.quant();
    } else {
      plain.push_back(node);
      ids.insert(node->id);
    }
  }
  for (const Value node : plain) node->type.quant = quant.value_or(Quant());
}

Value tagged_output(Value value) {
  if (value.quant() || value.is_constant() || value->inputs.empty() || !only_rearranges(value)) return value;
  const Value x = tagged_output(value.input(0));
  if (!x.quant()) return value;
  return passes::rebuild(value, passes::with_first(value, x), x.open_type().with_shape(value.dims()));
}

}  // namespace

void make_images_channels_last(Graph& graph, ModelFile& file) {
  const std::vector<bool> is_image = channels_first_images(graph);
  const std::vector<Value> order = graph.schedule();
  // A streaming model's state comes out to go in again, so both ends of it must be turned.
  const auto turns = [&](Value port, const std::vector<Value>& other_side) {
    return is_image[port->id] || std::ranges::any_of(other_side, [&](Value other) {
             return is_image[other->id] && same(other.dims(), port.dims());
           });
  };
  const Shape turned = {0, 2, 3, 1};
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    file.input_orders[i] = turns(graph.inputs[i], graph.outputs) ? turned : Shape();
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    file.output_orders[i] = turns(graph.outputs[i], graph.inputs) ? turned : Shape();
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (file.input_orders[i] != turned) continue;
    const Value old = graph.inputs[i];
    graph.continue_layer(old);
    graph.inputs[i] = graph.add(input_op, {}, old.open_type().with_shape(permuted(old.dims(), turned)));
    replace_everywhere(graph, order, old, lower::channels_first(graph.inputs[i]));
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    graph.continue_layer(graph.outputs[i]);
    if (file.output_orders[i] == turned) graph.outputs[i] = lower::channels_last(graph.outputs[i]);
  }
}

void tag_ports(Graph& graph) {
  const std::vector<Value> order = graph.schedule();
  for (const Value input : graph.inputs) {
    if (!is_float(input.dtype())) tag_input(order, input);
  }
  passes::rewrite(graph, [](Value node) {
    return node.is(ops::view_op) && same(node.dims(), node.input(0).dims())
               ? ops::view(node.input(0), node.open_type())
               : Value();
  });
  for (Value& output : graph.outputs) output = tagged_output(output);
}

}  // namespace sprat::emit

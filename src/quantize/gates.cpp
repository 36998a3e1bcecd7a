#include "quantize/gates.h"

#include <algorithm>

#include "emit/open_dimensions.h"

namespace sprat::quantizer {

void fold_hard_sigmoids(Graph& graph) {
  const Network network(graph);
  passes::rewrite(graph, [&](Value node) {
    if (!passes::is_unary(node, Unary::hardsigmoid)) return Value();
    const Value layer = node.input(0);
    if (!network.is_layer(layer) || !passes::has_one_reader(layer)) return Value();
    ConvAttrs attrs = layer.attrs<ConvAttrs>();
    if (!std::exchange(attrs.bounds, {0, 1}).unbounded()) return Value();
    graph.continue_layer(layer);
    const auto sixth = [](Value x) { return ops::binary(Binary::divide, x, 6.0); };
    return graph.add(
        *layer->op,
        {layer.input(0), sixth(layer.input(1)), ops::binary(Binary::add, sixth(layer.input(2)), 0.5)},
        layer.open_type(), attrs);
  });
}

bool can_split(const Network& network, Value node) {
  if (!passes::is_unary(node, Unary::hardswish) && !passes::is_unary(node, Unary::silu)) return false;
  const Value x = node.input(0);
  return network.is_site(node) && network.is_layer(x) && x.is(ops::conv_op) && x.dims().back() > 1 &&
         x.attrs<ConvAttrs>().bounds.unbounded() && network.readers(x).size() == 1 && !network.is_output(x);
}

void split_gates(Graph& graph, const std::set<size_t>& sites) {
  const Network network(graph);
  std::set<size_t> ids;
  for (const size_t site : sites) {
    if (site >= network.sites.size() || !can_split(network, network.sites[site]))
      throw emit::VariesWithSize();
    ids.insert(network.sites[site]->id);
  }
  passes::rewrite(graph, [&](Value node) {
    if (!ids.contains(node->id)) return Value();
    const Value x = node.input(0);
    const int64_t channels = x.dims().back().pinned();
    const auto head = [&](float slope, float offset, const Bounds& bounds) {
      const auto size = static_cast<size_t>(channels);
      return ops::conv(x,
                       {graph.constant({channels, 1, 1, 1}, std::vector(size, slope)),
                        graph.constant({channels}, std::vector(size, offset))},
                       {.groups = channels, .bounds = bounds});
    };
    const Value gate = passes::is_unary(node, Unary::hardswish) ? head(1.0F / 6, 0.5F, {0, 1})
                                                                : ops::unary(Unary::sigmoid, head(1, 0, {}));
    return ops::binary(Binary::multiply, x, gate);
  });
}

bool is_gate(Value value) {
  while (passes::only_moves_elements(value)) value = value.input(0);
  if (!passes::is_layer(value))
    return passes::is_unary(value, Unary::sigmoid) || passes::is_unary(value, Unary::hardsigmoid);
  const Bounds& bounds = value.attrs<ConvAttrs>().bounds;
  return bounds.min == 0 && bounds.max == 1;
}

std::optional<float> shutting_level(const Network& network, Value layer) {
  if (!network.is_layer(layer) || !layer.is(ops::conv_op) || network.readers(layer).size() != 1 ||
      layer.input(1).type().elements() != layer.attrs<ConvAttrs>().groups)
    return {};
  const Value gate = is_gate(layer) ? layer : network.readers(layer)[0];
  if ((gate != layer && !passes::is_unary(gate, Unary::sigmoid)) || network.readers(gate).size() != 1)
    return {};
  const Value product = network.readers(gate)[0];
  if (!passes::is_binary(product, Binary::multiply) ||
      std::ranges::count(product->inputs, layer.input(0)) == 0)
    return {};
  return gate == layer ? 0.0F : -9.0F;
}

}  // namespace sprat::quantizer

#include "quantize/cost.h"

#include <numeric>

#include "passes/optimize.h"
#include "plan/select/select.h"
#include "plan/tiling.h"

namespace sprat::quantizer {
namespace {

constexpr Target priced_targets[] = {{.isa = Isa::avx2},
                                     {.isa = Isa::avx512vnni, .l2_bytes = size_t{1} << 20}};

// Calls `charge` with each node that a plan would compute, and its share of its step's cycles.
void price_nodes(Graph& optimized, const Target& target, const std::function<void(Value, double)>& charge) {
  std::vector<Candidates> candidates;
  Value previous;
  for (const Value node : optimized.schedule()) {
    if (node.is_constant() || node->op->reference == nullptr || node.type().bytes() == 0) continue;
    candidates.push_back(select_kernels({node, previous, target}));
    previous = node;
  }
  const std::vector<StagePlan> stages = choose_stages(std::move(candidates), target);
  const auto work = [](const StagePlan& stage) {
    return 1 + real(stage.out.images) * stage.cycles(real(stage.out.rows), real(stage.out.channels));
  };
  for (const Tiling& step : tile_stages(stages, target)) {
    const auto own = std::span(stages).subspan(step.first_stage, step.stage_count);
    double total = 0;
    for (const StagePlan& stage : own) total += work(stage);
    for (const StagePlan& stage : own) charge(stage.node, step.cycles * work(stage) / total);
  }
}

// Passes keep a node's layer, so giving each site one of its own lets it be found again. Returns the first.
size_t give_sites_own_layers(const Network& network) {
  std::vector<size_t> layers;
  for (size_t site = 0; site <= network.sites.size(); ++site) {
    network.graph.begin_layer({});
    layers.push_back(network.graph.scalar(0.0F)->layer);
  }
  for (const Value node : network.order)
    node->layer = layers[std::min(network.site_of(node), network.sites.size())];
  return layers[0];
}

// For each element of an image in the middle of a network.
double price_of(const Target& target, const TensorType& element, const std::function<Value(Value)>& apply) {
  Graph graph;
  const Value image = graph.input(element.with_shape({1, 28, 28, 128}));
  graph.outputs = {apply(image)};
  double cycles = 0;
  price_nodes(graph, target, [&](Value, double own) { cycles += own; });
  return cycles / real(image.type().elements());
}

}  // namespace

CostModel::CostModel(const Workbench& bench, const Network& network, const Calibration& calibration,
                     const Choice& all) {
  if (all.scheme == Scheme::int4) return;
  const size_t sites = network.sites.size();
  for (const Value site : network.sites) elements_.push_back(real(site.type().elements()));
  for (const bool coded : {false, true}) {
    const std::unique_ptr<Graph> graph = bench.trace();
    const size_t first_layer = give_sites_own_layers(Network(*graph));
    if (coded) apply_recipe(*graph, calibration, all, false);
    optimize(*graph, {});
    for (size_t i = 0; i < prices_.size(); ++i) {
      std::vector<double>& prices = coded ? prices_[i].as_codes : prices_[i].as_float;
      prices.resize(sites + 1);
      price_nodes(*graph, priced_targets[i], [&](Value node, double cycles) {
        const size_t site = std::min(node->layer - first_layer, sites);
        // These are charged to the choices that need them.
        const bool converts = node.is(ops::quantize_op) || node.is(ops::dequantize_op) ||
                              (node.is(ops::binary_op) && all.layers.contains(site));
        if (!coded || !converts) prices[site] += cycles;
      });
    }
  }
  for (size_t i = 0; i < prices_.size(); ++i) {
    const Target& target = priced_targets[i];
    Prices& prices = prices_[i];
    prices.float_model = std::accumulate(prices.as_float.begin(), prices.as_float.end(), 1.0);
    if (all.scheme == Scheme::dynamic) continue;  // Its kernel converts.
    constexpr Quant quant = {1, 0};
    prices.quantize = price_of(target, {DType::float32},
                               [&](Value x) { return ops::quantize(x, DType::uint8, quant, {}); });
    prices.dequantize =
        price_of(target, {DType::uint8, {}, quant}, [](Value x) { return ops::dequantize(x); });
    prices.add_bias =
        price_of(target, {DType::float32}, [](Value x) { return ops::binary(Binary::add, x, x); });
  }
}

Cost CostModel::of(const SiteUses& uses) const {
  Cost cost;
  for (size_t i = 0; !elements_.empty() && i < prices_.size(); ++i) {
    const Prices& prices = prices_[i];
    double cycles = prices.as_float.back();
    for (size_t site = 0; site < uses.size(); ++site) {
      const SiteUse& use = uses[site];
      cycles += use.is_int8_layer || use.coded ? prices.as_codes[site] : prices.as_float[site];
      cycles += elements_[site] *
                ((use.is_int8_layer && !use.coded ? prices.add_bias : 0) +
                 (use.is_quantized ? prices.quantize : 0) + (use.is_dequantized ? prices.dequantize : 0));
    }
    cost.shares[i] = cycles / prices.float_model;
  }
  return cost;
}

}  // namespace sprat::quantizer

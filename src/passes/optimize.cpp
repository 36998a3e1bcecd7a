#include "passes/optimize.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "passes/passes.h"

namespace sprat {
namespace {

using namespace passes;

// One sweep carries a transpose or a view through the whole graph. Further rounds are for what each of these
// passes uncovers for the others.
void settle_layouts(Graph& graph) {
  constexpr int most_rounds = 6;
  for (int round = 0; round < most_rounds; ++round) {
    simplify(graph);
    const bool moved_transposes = sink_transposes(graph);
    if (!sink_views(graph) && !moved_transposes) break;
  }
}

// The passes leave alone what has a count for a size. Layers and all but the plainest dtypes cannot do
// without them, so there a count becomes an open size like any other.
void guard_counts_of_layers(Graph& graph) {
  const auto is_plain = [](Value x) {
    constexpr DType dtypes[] = {DType::float32, DType::float64, DType::int32, DType::int64, DType::boolean};
    return !x.quant() && std::ranges::count(dtypes, x.dtype()) != 0;
  };
  const auto guard = [](Value x) {
    for (const Dim dim : x.dims()) {
      if (dim.is_count() && dim < 2) dim.pinned();
    }
  };
  for (const Value node : graph.schedule()) {
    if (node->op->macs == nullptr && is_plain(node) && std::ranges::all_of(node->inputs, is_plain)) continue;
    guard(node);
    std::ranges::for_each(node->inputs, guard);
  }
}

// A pass that runs twice declines twice.
void drop_repeats(std::vector<Declined>& declined) {
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  std::vector<Declined> kept;
  for (const Declined& entry : declined) {
    if (seen.emplace(entry.pass, entry.layer, entry.reason).second) kept.push_back(entry);
  }
  declined = std::move(kept);
}

}  // namespace

void optimize_floats(Graph& graph) {
  if (!graph.observations.empty()) guard_counts_of_layers(graph);
  recognise_angles(graph);
  widen_halves(graph);
  settle_layouts(graph);

  // Before folding, which would take a hardsigmoid's "+ 3" for a bias.
  fold_clamps(graph);
  recognise_functions(graph);
  if (fold_into_layers(graph)) {
    settle_layouts(graph);
    fold_into_layers(graph);
  }
  fold_clamps(graph);
}

void optimize(Graph& graph, const PassOptions& options) {
  optimize_floats(graph);

  // Layers now have their bias and bounds, as they have in a delegate, and so get the same integer form.
  bool changed = options.language_kernels && use_dynamic_convs(graph);
  changed |= use_dynamic_layers(graph);
  changed |= move_codes(graph);
  changed |= use_integers(graph);
  changed |= make_tables(graph);
  if (changed) {
    // Tables hide arithmetic, so codes can move further, and then meet more tables.
    move_codes(graph);
    make_tables(graph);
    settle_layouts(graph);
    fold_into_layers(graph);
    fold_clamps(graph);
  }

  if (options.language_kernels) {
    keep_weights_coded(graph);
    recognise_rotary(graph);
    if (recognise_attention(graph)) settle_layouts(graph);
    read_filled_caches(graph);
    join_projections(graph);
  }

  if (options.language_kernels && normalize_channels_last(graph)) settle_layouts(graph);
  if (orient_sequences(graph)) sink_views(graph);
  if (options.language_kernels && fuse_channelwise(graph)) sink_views(graph);
  if (options.language_kernels) fuse_round_trips(graph);

  if (choose_signedness(graph, options.activation_codes)) simplify(graph);
  if (options.language_kernels) multiply_activations(graph);
  if (!options.fixed_point_layers) split_fixed_point(graph);
  drop_repeats(graph.declined);
  graph.schedule();
}

}  // namespace sprat

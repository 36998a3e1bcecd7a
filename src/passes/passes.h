// The passes, each in the file of its name, which opens with what it does. Each takes time in proportion to
// the graph, and returns whether it changed anything.
#pragma once

#include "ops/window.h"

namespace sprat::passes {

bool widen_halves(Graph& graph);
bool recognise_angles(Graph& graph);
bool simplify(Graph& graph);
bool sink_transposes(Graph& graph);
bool sink_views(Graph& graph);
bool recognise_functions(Graph& graph);
bool fold_into_layers(Graph& graph);
bool fold_clamps(Graph& graph);
bool move_codes(Graph& graph);
bool use_integers(Graph& graph);
bool use_dynamic_convs(Graph& graph);
bool use_dynamic_layers(Graph& graph);
bool make_tables(Graph& graph);
bool keep_weights_coded(Graph& graph);
bool recognise_rotary(Graph& graph);
bool recognise_attention(Graph& graph);
bool read_filled_caches(Graph& graph);
bool join_projections(Graph& graph);
bool orient_sequences(Graph& graph);
bool normalize_channels_last(Graph& graph);
bool fuse_channelwise(Graph& graph);
bool fuse_round_trips(Graph& graph);
bool choose_signedness(Graph& graph, DType codes);
bool multiply_activations(Graph& graph);
bool split_fixed_point(Graph& graph);

// The bounds that a node applies to its float or coded operand, if that is all it does.
std::optional<Bounds> clamp_of(Value node);

}  // namespace sprat::passes

sprat_sources(sprat OPTIMIZE -Os choose_signedness.cpp coded_weights.cpp exposure.cpp fold_clamps.cpp
              fold_into_layers.cpp join_projections.cpp keep_weights_coded.cpp make_tables.cpp move_codes.cpp optimize.cpp
              orient_sequences.cpp read_filled_caches.cpp recognise_attention.cpp recognise_functions.cpp
              recognise_rotary.cpp rewrite.cpp simplify.cpp sink_transposes.cpp sink_views.cpp use_dynamic_layers.cpp
              use_integers.cpp split_fixed_point.cpp widen_halves.cpp)
sprat_sources(sprat OPTIMIZE -Os fuse_channelwise.cpp fuse_round_trips.cpp recognise_angles.cpp run_time_codes.cpp
              multiply_activations.cpp use_dynamic_convs.cpp)

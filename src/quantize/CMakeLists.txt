sprat_sources(sprat OPTIMIZE -Os budget.cpp candidates.cpp cost.cpp judge.cpp made_up_samples.cpp margins.cpp
              post_processing.cpp quantize.cpp samples.cpp selection.cpp sensitivity.cpp tradeoff.cpp workbench.cpp
              written_model.cpp)
sprat_sources(sprat OPTIMIZE -Os calibrate.cpp bias_correction.cpp channel_groups.cpp choice.cpp gates.cpp network.cpp
              recipe.cpp relevance.cpp scales.cpp states.cpp watch.cpp weights.cpp)
# These go through every activation and every weight.
sprat_sources(sprat OPTIMIZE -O3 patches.cpp ranges.cpp rounding.cpp)
sprat_sources(sprat OPTIMIZE -O2 equalize.cpp)

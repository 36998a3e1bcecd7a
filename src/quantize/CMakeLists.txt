sprat_sources(sprat OPTIMIZE -Os budget.cpp calibrate.cpp cost.cpp equalize.cpp judge.cpp
              made_up_samples.cpp margins.cpp network.cpp post_processing.cpp quantize.cpp recipe.cpp selection.cpp sensitivity.cpp
              tradeoff.cpp workbench.cpp written_model.cpp)
# These go through every activation and every weight.
sprat_sources(sprat OPTIMIZE -O3 ranges.cpp rounding.cpp)

sprat_sources(sprat OPTIMIZE -Os accuracy.cpp calibrate.cpp equalize.cpp network.cpp quantize.cpp recipe.cpp
              workbench.cpp written_model.cpp)
# These go through every activation and every weight.
sprat_sources(sprat OPTIMIZE -O3 ranges.cpp rounding.cpp)

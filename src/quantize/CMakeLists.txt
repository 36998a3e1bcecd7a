set(sources accuracy.cpp calibrate.cpp equalize.cpp network.cpp quantize.cpp recipe.cpp workbench.cpp)
target_sources(sprat PRIVATE ${sources} ranges.cpp rounding.cpp)
set_source_files_properties(${sources} TARGET_DIRECTORY sprat PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
# These go through every activation and every weight.
set_source_files_properties(ranges.cpp rounding.cpp TARGET_DIRECTORY sprat PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING}
              arena.cpp bind.cpp cost.cpp plan.cpp segment.cpp storage.cpp stage_plan.cpp tiling.cpp weight_cache.cpp)
add_subdirectory(select)

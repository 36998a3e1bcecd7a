sprat_sources(sprat arena.cpp plan.cpp stage_plan.cpp tiling.cpp weight_cache.cpp)
add_subdirectory(select)
add_subdirectory(firmware)

sprat_sources(sprat OPTIMIZE -Os family.cpp machine.cpp monitors.cpp plan_cache.cpp subprogram_runner.cpp)

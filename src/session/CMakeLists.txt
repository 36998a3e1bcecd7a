sprat_sources(sprat family.cpp machine.cpp monitors.cpp plan_cache.cpp subprogram_runner.cpp)

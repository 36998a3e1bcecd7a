sprat_sources(sprat bytes.cpp cpu.cpp failure.cpp system.cpp types.cpp)

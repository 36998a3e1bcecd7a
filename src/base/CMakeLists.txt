sprat_sources(sprat bytes.cpp cpu.cpp failure.cpp stand_in.cpp system.cpp types.cpp)

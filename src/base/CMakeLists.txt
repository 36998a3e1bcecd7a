target_sources(sprat PRIVATE bytes.cpp cpu.cpp failure.cpp system.cpp types.cpp)

target_sources(sprat PRIVATE bytes.cpp failure.cpp types.cpp)

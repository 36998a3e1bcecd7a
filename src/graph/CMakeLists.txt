target_sources(sprat PRIVATE evaluate.cpp graph.cpp)

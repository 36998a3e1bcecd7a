sprat_sources(sprat evaluate.cpp graph.cpp)

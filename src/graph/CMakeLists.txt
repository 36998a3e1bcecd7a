sprat_sources(sprat dim.cpp evaluate.cpp graph.cpp observation.cpp symbols.cpp)

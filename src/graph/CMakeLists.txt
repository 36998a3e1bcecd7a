sprat_sources(sprat copier.cpp dim.cpp evaluate.cpp graph.cpp observation.cpp symbols.cpp)

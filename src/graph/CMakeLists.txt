sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING}
              copier.cpp dim.cpp evaluate.cpp graph.cpp observation.cpp symbols.cpp)

sprat_sources(sprat OPTIMIZE -Os interleaving.cpp machine.cpp ratio.cpp)

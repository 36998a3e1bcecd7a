sprat_sources(sprat OPTIMIZE -Os interleaving.cpp machine.cpp peak.cpp ratio.cpp)

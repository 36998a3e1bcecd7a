sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING}
              bytes.cpp cpu.cpp failure.cpp stand_in.cpp system.cpp types.cpp)

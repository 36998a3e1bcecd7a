sprat_sources(sprat OPTIMIZE -Os arithmetic.cpp convert.cpp layers.cpp layout.cpp message.cpp open_dimensions.cpp
              sizes.cpp traces.cpp writer.cpp)

sprat_sources(sprat OPTIMIZE -Os arithmetic.cpp convert.cpp integer_pools.cpp layers.cpp layout.cpp message.cpp
              open_dimensions.cpp resize.cpp sizes.cpp traces.cpp writer.cpp)

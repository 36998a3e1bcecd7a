sprat_sources(sprat OPTIMIZE -Os arithmetic.cpp convert.cpp guards.cpp integer_pools.cpp layers.cpp layout.cpp
              message.cpp open_dimensions.cpp recurrent.cpp resize.cpp selection.cpp sizes.cpp tracing.cpp
              valuation.cpp writer.cpp)

sprat_sources(sprat OPTIMIZE -Os arithmetic.cpp control.cpp convert.cpp guards.cpp integer_pools.cpp layers.cpp layout.cpp
              message.cpp open_dimensions.cpp recurrent.cpp resize.cpp routines.cpp selection.cpp signals.cpp sizes.cpp tracing.cpp
              valuation.cpp writer.cpp)

sprat_sources(sprat OPTIMIZE -Os
  arithmetic.cpp control.cpp integer_pools.cpp layers.cpp layout.cpp message.cpp recurrent.cpp resize.cpp routines.cpp
  selection.cpp signals.cpp sizes.cpp writer.cpp)

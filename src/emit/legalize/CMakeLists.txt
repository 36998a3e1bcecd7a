sprat_sources(sprat OPTIMIZE -Os
  legalize.cpp arithmetic.cpp codes.cpp conversions.cpp images.cpp movement.cpp ports.cpp weights.cpp)

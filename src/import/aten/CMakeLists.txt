target_sources(sprat PRIVATE
  arguments.cpp operators.cpp types.cpp
  cortex_m.cpp creation.cpp elementwise.cpp images.cpp indexing.cpp layers.cpp normalization.cpp numbers.cpp
  quantized.cpp reductions.cpp shapes.cpp)

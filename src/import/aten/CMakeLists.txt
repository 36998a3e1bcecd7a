sprat_sources(sprat OPTIMIZE -Os arguments.cpp operators.cpp types.cpp
              complex.cpp cortex_m.cpp creation.cpp elementwise.cpp images.cpp indexing.cpp language.cpp
              layers.cpp normalization.cpp numbers.cpp quantized.cpp reductions.cpp resize.cpp
              shapes.cpp)

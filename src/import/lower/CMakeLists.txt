sprat_sources(sprat OPTIMIZE -Os attention.cpp detection.cpp einsum.cpp fourier.cpp indexing.cpp layers.cpp movement.cpp
              normalization.cpp recurrent.cpp resize.cpp run_time_quant.cpp sampling.cpp shapes.cpp)

sprat_sources(sprat OPTIMIZE -Os archive.cpp builtins.cpp datum.cpp describe.cpp interpreter.cpp pickle.cpp syntax.cpp
              tensors.cpp)
sprat_sources(sprat OPTIMIZE -Os branches.cpp detached.cpp loops.cpp skeleton.cpp state.cpp usage.cpp)
sprat_sources(sprat OPTIMIZE -Os operators.cpp complex.cpp fourier.cpp images.cpp layers.cpp math.cpp quantized.cpp
              sequences.cpp shapes.cpp vision.cpp)

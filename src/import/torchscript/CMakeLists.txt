sprat_sources(sprat OPTIMIZE -Os archive.cpp builtins.cpp datum.cpp describe.cpp interpreter.cpp loops.cpp pickle.cpp syntax.cpp
              tensors.cpp)
sprat_sources(sprat OPTIMIZE -Os operators.cpp images.cpp layers.cpp math.cpp quantized.cpp sequences.cpp shapes.cpp)

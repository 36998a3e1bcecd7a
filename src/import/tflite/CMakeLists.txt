sprat_sources(sprat OPTIMIZE -Os describe.cpp file.cpp interpreter.cpp metadata.cpp operators.cpp sparse.cpp table.cpp
              tensors.cpp)
sprat_sources(sprat OPTIMIZE -Os control.cpp elementwise.cpp images.cpp indexing.cpp layers.cpp micro.cpp norms.cpp recurrent.cpp
              reductions.cpp shapes.cpp signals.cpp)

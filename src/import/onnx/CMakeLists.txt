sprat_sources(sprat OPTIMIZE -Os describe.cpp external_data.cpp file.cpp interpreter.cpp node_view.cpp operators.cpp
              order.cpp)
sprat_sources(sprat OPTIMIZE -Os attention.cpp caffe2.cpp control.cpp elementwise.cpp images.cpp indexing.cpp layers.cpp
              microsoft.cpp quantized.cpp recurrent.cpp reductions.cpp resize.cpp sequences.cpp shapes.cpp signals.cpp)
sprat_sources(sprat OPTIMIZE -Os block_weights.cpp blocked_channels.cpp fused.cpp microsoft_attention.cpp)

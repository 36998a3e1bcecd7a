sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING}
              arithmetic.cpp attention.cpp byte_steps.cpp coded_linear.cpp conv.cpp conv_f16.cpp convert.cpp depthwise.cpp
              dynamic_linear.cpp fourier.cpp matmul.cpp movement.cpp nibble_linear.cpp pointwise.cpp pool.cpp recurrent.cpp
              rescale.cpp resize.cpp rows.cpp select.cpp selection.cpp
              channelwise.cpp convert_16.cpp dynamic_conv.cpp narrow_groups.cpp)
# Packing is most of a model's load time, and its loops want the vectoriser.
sprat_sources(sprat OPTIMIZE -O3 layer.cpp halves.cpp transpose_words.cpp weight_reader.cpp winograd.cpp winograd_1d.cpp)

sprat_sources(sprat OPTIMIZE ${SPRAT_PLANNING}
              attention.cpp codes.cpp conv.cpp conv_transpose.cpp generate.cpp index.cpp layout.cpp matmul.cpp
              normalize.cpp pool.cpp quantize.cpp recurrent.cpp resize.cpp suppress.cpp window.cpp
              nonzero.cpp roi_align.cpp)
sprat_sources(sprat binary.cpp elements.cpp portable_math.cpp reduce.cpp unary.cpp)
sprat_sources(sprat OPTIMIZE -Os channelwise.cpp coded_matmul.cpp dynamic_conv.cpp control.cpp fourier.cpp
              inline_bodies.cpp sizes.cpp)
sprat_sources(sprat routine_table.cpp)
sprat_sources(sprat OPTIMIZE -Os audio_routines.cpp routines.cpp)

target_sources(sprat PRIVATE
  attention.cpp
  binary.cpp codes.cpp conv.cpp conv_transpose.cpp elements.cpp generate.cpp index.cpp layout.cpp matmul.cpp
  normalize.cpp pool.cpp portable_math.cpp quantize.cpp reduce.cpp resize.cpp suppress.cpp unary.cpp window.cpp)

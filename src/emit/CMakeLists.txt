# What the writers share, and one folder for each format that is written.
sprat_sources(sprat OPTIMIZE -Os
  convert.cpp formats.cpp guards.cpp integer_forms.cpp open_dimensions.cpp tracing.cpp unroll.cpp valuation.cpp)
add_subdirectory(firmware)
add_subdirectory(onnx)

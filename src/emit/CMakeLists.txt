# What the writers share, and one folder for each format that is written.
sprat_sources(sprat OPTIMIZE -Os
  convert.cpp formats.cpp guards.cpp integer_forms.cpp moves.cpp open_dimensions.cpp tracing.cpp unroll.cpp
  valuation.cpp)
if(EMSCRIPTEN AND NOT SPRAT_TOOLS)
  return()  # Measuring uses no writer, and this linker ignores what is never reached.
endif()
add_subdirectory(firmware)
add_subdirectory(legalize)
add_subdirectory(onnx)
# A written file is read back, so these need their importers.
if(SPRAT_PTE)
  add_subdirectory(pte)
endif()
if(SPRAT_TFLITE)
  add_subdirectory(tflite)
endif()

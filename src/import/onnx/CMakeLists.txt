set(sources
  describe.cpp external_data.cpp file.cpp interpreter.cpp node_view.cpp operators.cpp order.cpp
  attention.cpp caffe2.cpp control.cpp elementwise.cpp images.cpp indexing.cpp layers.cpp microsoft.cpp
  quantized.cpp recurrent.cpp reductions.cpp resize.cpp shapes.cpp signals.cpp)
target_sources(sprat PRIVATE ${sources})
# Each lowering runs once for each node of a model, so size matters more than speed.
set_source_files_properties(${sources} TARGET_DIRECTORY sprat PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
set_source_files_properties(file.cpp TARGET_DIRECTORY sprat PROPERTIES INCLUDE_DIRECTORIES ${SPRAT_PROTOZERO_INCLUDE})

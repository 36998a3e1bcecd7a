set(sources
  archive.cpp builtins.cpp datum.cpp describe.cpp interpreter.cpp pickle.cpp syntax.cpp tensors.cpp
  operators.cpp images.cpp layers.cpp math.cpp quantized.cpp sequences.cpp shapes.cpp)
target_sources(sprat PRIVATE ${sources} ${PROJECT_SOURCE_DIR}/src/zip/zip.cpp)
target_link_libraries(sprat PRIVATE ZLIB::ZLIB)
set_property(SOURCE ../import.cpp TARGET_DIRECTORY sprat APPEND PROPERTY COMPILE_DEFINITIONS SPRAT_TORCHSCRIPT)
# This runs once for each plan, so size matters more than speed.
set_source_files_properties(${sources} TARGET_DIRECTORY sprat PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

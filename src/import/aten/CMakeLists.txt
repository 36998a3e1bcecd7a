set(sources
  arguments.cpp operators.cpp types.cpp
  complex.cpp cortex_m.cpp creation.cpp elementwise.cpp images.cpp indexing.cpp layers.cpp normalization.cpp
  language.cpp numbers.cpp quantized.cpp reductions.cpp shapes.cpp)
target_sources(sprat PRIVATE ${sources})
# Each lowering runs once for each call in a model, so size matters more than speed.
set_source_files_properties(${sources} TARGET_DIRECTORY sprat PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

sprat_sources(sprat OPTIMIZE -Os backends.cpp blocks.cpp control.cpp describe.cpp ethos_u.cpp interpreter.cpp
              io_quantization.cpp memory.cpp number_kinds.cpp program.cpp xnnpack.cpp xnnpack_nodes.cpp xnnpack_values.cpp)

set(headers)
foreach(schema program xnnpack)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/schema/${schema}.fbs)
  add_custom_command(
    OUTPUT ${schema}_generated.h
    COMMAND ${SPRAT_FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR} ${source}
    DEPENDS ${source} ${SPRAT_FLATC})
  list(APPEND headers ${schema}_generated.h)
endforeach()
add_custom_target(sprat_schemas DEPENDS ${headers})
add_dependencies(sprat sprat_schemas)
# Only FlatBuffers' headers are used.
target_include_directories(sprat SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${SPRAT_FLATBUFFERS_INCLUDE})

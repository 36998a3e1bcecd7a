# The runtime and the microcontroller kernels, as text inside the library.
set(root ${PROJECT_SOURCE_DIR}/src)
file(GLOB shipped RELATIVE ${root} CONFIGURE_DEPENDS ${root}/kernels/cortex_m/*.h)
list(APPEND shipped base/status.h kernels/params.h kernels/work.h runtime/executor.cpp runtime/executor.h
     runtime/program.h)
list(TRANSFORM shipped PREPEND ${root}/ OUTPUT_VARIABLE shipped_paths)
set(texts ${CMAKE_CURRENT_BINARY_DIR}/shipped_sources.cpp)
add_custom_command(
  OUTPUT ${texts}
  COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DFILES=${shipped}" -DOUTPUT=${texts} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/ship_sources.cmake
  DEPENDS ${shipped_paths} ship_sources.cmake
  VERBATIM)
add_custom_target(sprat_shipped_sources DEPENDS ${texts})
add_dependencies(sprat sprat_shipped_sources)

target_sources(sprat PRIVATE ${texts})
sprat_sources(sprat OPTIMIZE -Os c_text.cpp embed.cpp header.cpp int8_io.cpp sources.cpp)

add_subdirectory(plan)

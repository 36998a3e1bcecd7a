# sprat_embed_text(<output> <files>...): the files, joined, as a C++ string literal for page.cpp to include.
function(sprat_embed_text output)
  set(text "")
  foreach(file ${ARGN})
    file(READ ${file} part)
    string(APPEND text "${part}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${output} CONTENT "R\"sprat(\n@text@)sprat\"\n" @ONLY)
endfunction()

sprat_embed_text(page_style.inc page/style.css)
sprat_embed_text(page_script.inc page/common.js page/bench.js page/compare.js page/profile.js page/layout.js
                 page/graph.js page/inspect.js)

add_library(sprat_measure STATIC)
# A full optimiser would take most of the time to compile these.
sprat_sources(sprat_measure OPTIMIZE -O1 accuracy.cpp bench.cpp caller.cpp clipping.cpp closeness.cpp compare.cpp
              graph_facts.cpp input_shapes.cpp layer_match.cpp layer_watch.cpp profile.cpp rescaling.cpp
              seeded_inputs.cpp shape_ranges.cpp statistics.cpp subject.cpp timing.cpp workload.cpp)
sprat_sources(sprat_measure OPTIMIZE -O1 accuracy_findings.cpp findings.cpp fixes.cpp inspect.cpp inspection_text.cpp
              json.cpp layouts.cpp lost_accuracy.cpp minibench.cpp overhead_findings.cpp page.cpp speed_findings.cpp text.cpp
              timing_text.cpp)
add_library(sprat::measure ALIAS sprat_measure)
target_include_directories(sprat_measure PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sprat_measure PUBLIC sprat PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

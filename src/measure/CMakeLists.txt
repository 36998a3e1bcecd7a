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

add_library(sprat_measure STATIC
  accuracy.cpp accuracy_findings.cpp bench.cpp closeness.cpp compare.cpp findings.cpp graph_facts.cpp
  inspect.cpp inspection_text.cpp json.cpp layer_match.cpp minibench.cpp page.cpp profile.cpp
  seeded_inputs.cpp speed_findings.cpp statistics.cpp subject.cpp system.cpp text.cpp timing.cpp
  timing_text.cpp)
add_library(sprat::measure ALIAS sprat_measure)
target_include_directories(sprat_measure PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sprat_measure PUBLIC sprat PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
sprat_precompile(sprat_measure)
# Nothing here is hot, and this halves the time to compile it.
target_compile_options(sprat_measure PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

# The commands, which the program and the Python package both run.
add_library(sprat_commands STATIC)
target_include_directories(sprat_commands PUBLIC ${PROJECT_SOURCE_DIR}/src INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(sprat_commands PUBLIC sprat::data fmt::fmt PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# A full optimiser would take most of the time to compile these.
sprat_sources(sprat_commands OPTIMIZE -O1 expect.cpp output.cpp saved_outputs.cpp)
sprat_sources(sprat_commands OPTIMIZE -O1 options.cpp parse.cpp spelling.cpp)

if(TARGET sprat::text)
  set(text_commands text_commands.cpp text_commands_chat.cpp text_commands_tokenize.cpp)
  target_link_libraries(sprat_commands PUBLIC sprat::text)
else()
  set(text_commands text_commands_absent.cpp)
endif()
sprat_sources(sprat_commands OPTIMIZE -O1 console.cpp embed_command.cpp inspect_command.cpp json.cpp
              program.cpp run_command.cpp run_report.cpp terminal.cpp timing_commands.cpp writing_commands.cpp
              ${text_commands})

add_executable(sprat_cli main.cpp $<$<BOOL:${WIN32}>:sprat.rc>)
set_target_properties(sprat_cli PROPERTIES OUTPUT_NAME sprat)
target_link_libraries(sprat_cli PRIVATE sprat_commands)

add_executable(sprat_cli
  calibration.cpp onnx_commands.cpp
  console.cpp embed_command.cpp files.cpp fit_input.cpp image.cpp inputs.cpp inspect_command.cpp json.cpp main.cpp npy.cpp
  npz.cpp options.cpp parse.cpp preprocess.cpp run_command.cpp run_report.cpp stb_image.cpp
  timing_commands.cpp ../src/zip/zip.cpp)
set_target_properties(sprat_cli PROPERTIES OUTPUT_NAME sprat)
target_compile_definitions(sprat_cli PRIVATE SPRAT_VERSION="${PROJECT_VERSION}")
target_include_directories(sprat_cli SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(sprat_cli PRIVATE sprat::measure CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
# Nothing here is hot, and this halves the time to compile it.
target_compile_options(sprat_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(options.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(TARGET sprat::text)
  target_sources(sprat_cli PRIVATE text_commands.cpp)
  target_link_libraries(sprat_cli PRIVATE sprat::text)
  set_source_files_properties(text_commands.cpp PROPERTIES COMPILE_OPTIONS -O0)
else()
  target_sources(sprat_cli PRIVATE text_commands_absent.cpp)
endif()
sprat_precompile(sprat_cli)

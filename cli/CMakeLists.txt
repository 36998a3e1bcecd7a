add_executable(sprat_cli stb_image.cpp)
if(NOT SPRAT_TFLITE AND NOT SPRAT_TORCHSCRIPT)
  target_sources(sprat_cli PRIVATE ../src/zip/zip.cpp)
endif()
set_target_properties(sprat_cli PROPERTIES OUTPUT_NAME sprat)
target_include_directories(sprat_cli SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(sprat_cli PRIVATE sprat::measure CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json ZLIB::ZLIB)
# The optimiser would take most of the time to compile these, and only the first unit goes through data.
target_compile_options(sprat_cli PRIVATE $<$<CONFIG:Release>:-O1>)
sprat_sources(sprat_cli calibration.cpp exact.cpp expect.cpp files.cpp fit_input.cpp image.cpp inputs.cpp labels.cpp
              normalization.cpp npy.cpp npz.cpp output.cpp preprocess.cpp resize.cpp saved_outputs.cpp)
sprat_sources(sprat_cli OPTIMIZE -O0 options.cpp parse.cpp spelling.cpp)
# Of several copies of a template the linker keeps the first, so the engine's go ahead of these unoptimised ones.
target_sources(sprat_cli PRIVATE $<$<TARGET_EXISTS:sprat_text>:$<TARGET_OBJECTS:sprat_text>> $<TARGET_OBJECTS:sprat>)

if(TARGET sprat::text)
  set(text_commands text_commands.cpp)
  target_link_libraries(sprat_cli PRIVATE sprat::text)
else()
  set(text_commands text_commands_absent.cpp)
endif()
sprat_sources(sprat_cli OPTIMIZE -O0 console.cpp embed_command.cpp inspect_command.cpp json.cpp main.cpp
              onnx_commands.cpp run_command.cpp run_report.cpp timing_commands.cpp ${text_commands})

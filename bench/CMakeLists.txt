add_executable(engine_bench kernels.cpp main.cpp networks.cpp ../tests/kernels/sample.cpp)
target_include_directories(engine_bench PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
# Not -O0: the linker may give the engine this program's copy of a template.
target_compile_options(engine_bench PRIVATE -O1)
target_link_libraries(engine_bench PRIVATE sprat fmt::fmt)

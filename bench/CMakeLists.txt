add_executable(engine_bench kernels.cpp main.cpp networks.cpp ../tests/kernels/sample.cpp)
target_include_directories(engine_bench PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
# Only the engine is timed.
target_compile_options(engine_bench PRIVATE -O0)
target_link_libraries(engine_bench PRIVATE sprat fmt::fmt)

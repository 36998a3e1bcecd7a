add_library(firmware_cases OBJECT cases.cpp ../ops/graph_tools.cpp)
target_include_directories(firmware_cases PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(firmware_cases PUBLIC -O0)
target_link_libraries(firmware_cases PUBLIC sprat fmt::fmt)

sprat_test(firmware_test firmware_test.cpp)
target_link_libraries(firmware_test PRIVATE firmware_cases)

# test_cores.py runs what this writes under QEMU.
add_executable(write_firmware_cases write_cases.cpp)
target_link_libraries(write_firmware_cases PRIVATE firmware_cases)

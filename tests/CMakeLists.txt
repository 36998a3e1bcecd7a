# sprat_test(<name> <sources>...): a GoogleTest program that may use the engine's own headers.
function(sprat_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name} PRIVATE SPRAT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Test code is not worth the optimiser's time.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE sprat fmt::fmt GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(ops)
add_subdirectory(passes)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(measure)
add_subdirectory(import)
add_subdirectory(embed)

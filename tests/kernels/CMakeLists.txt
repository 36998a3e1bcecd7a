sprat_test(kernel_tests harness.cpp sample.cpp chain_test.cpp channelwise_test.cpp conv_test.cpp elementwise_test.cpp exactness_test.cpp hostile_test.cpp
           fixed_point_test.cpp fourier_test.cpp language_test.cpp movement_test.cpp pointwise_test.cpp recurrent_test.cpp rows_test.cpp
           selection_test.cpp)
sprat_use_twins(kernel_tests)
if(EMSCRIPTEN)
  add_executable(kernel_tests_relaxed $<TARGET_OBJECTS:kernel_tests>)
  target_link_libraries(kernel_tests_relaxed PRIVATE kernels_twin sprat fmt::fmt GTest::gtest_main)
  sprat_link_relaxed(kernel_tests_relaxed)
  add_test(NAME kernel_tests_relaxed COMMAND kernel_tests_relaxed --gtest_brief=1)
  foreach(program kernel_tests kernel_tests_relaxed)
    # With the main function in a worker, it can wait for the threads that it starts.
    target_link_options(${program} PRIVATE -sPROXY_TO_PTHREAD -sEXIT_RUNTIME)
  endforeach()
endif()

sprat_test(kernel_tests harness.cpp sample.cpp chain_test.cpp channelwise_test.cpp conv_test.cpp elementwise_test.cpp exactness_test.cpp hostile_test.cpp
           fixed_point_test.cpp fourier_test.cpp language_test.cpp movement_test.cpp pointwise_test.cpp recurrent_test.cpp rows_test.cpp
           selection_test.cpp)
if(TARGET kernels_avxvnni_twin)
  target_link_libraries(kernel_tests PRIVATE kernels_avxvnni_twin)
endif()

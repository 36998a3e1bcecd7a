sprat_test(kernel_tests harness.cpp conv_test.cpp elementwise_test.cpp chain_test.cpp movement_test.cpp rows_test.cpp)

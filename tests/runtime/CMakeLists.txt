sprat_test(runtime_tests machine_test.cpp allocations.cpp formats_test.cpp session_test.cpp system_test.cpp)

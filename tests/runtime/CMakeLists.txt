if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(linux_test linux_test.cpp)
endif()
sprat_test(runtime_tests machine_test.cpp allocations.cpp formats_test.cpp packing_test.cpp session_test.cpp system_test.cpp
           ${linux_test})
sprat_test(open_shapes_test open_shapes_test.cpp selections_test.cpp subprogram_test.cpp ../ops/graph_tools.cpp)

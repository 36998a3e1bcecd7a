if(TARGET sprat_measure)
  sprat_test(statistics_test statistics_test.cpp)
  target_link_libraries(statistics_test PRIVATE sprat::measure)
endif()

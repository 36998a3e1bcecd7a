sprat_test(text_test text_test.cpp c_api_test.cpp ../runtime/allocations.cpp)
target_link_libraries(text_test PRIVATE sprat::text)

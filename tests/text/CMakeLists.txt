sprat_test(text_test text_test.cpp)
target_link_libraries(text_test PRIVATE sprat::text)

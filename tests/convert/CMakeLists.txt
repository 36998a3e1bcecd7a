sprat_test(convert_test bundles_test.cpp ../import/support.cpp)

sprat_test(import_test bundles_test.cpp files_test.cpp methods_test.cpp operator_table_test.cpp support.cpp)

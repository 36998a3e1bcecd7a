sprat_test(ops_test graph_tools.cpp references_test.cpp dim_test.cpp)

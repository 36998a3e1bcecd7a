sprat_test(passes_test random_graphs_test.cpp rewrites_test.cpp ../ops/graph_tools.cpp)

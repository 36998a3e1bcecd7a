sprat_test(passes_test random_graphs_test.cpp ../ops/graph_tools.cpp)

sprat_test(passes_test rewrites_test.cpp near_misses_test.cpp ../ops/graph_tools.cpp)
sprat_test(random_graphs_test random_graphs_test.cpp ../kernels/harness.cpp ../kernels/sample.cpp ../ops/graph_tools.cpp)
sprat_use_twins(random_graphs_test)

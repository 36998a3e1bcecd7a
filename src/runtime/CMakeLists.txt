sprat_sources(sprat executor.cpp parallel.cpp thread_pool.cpp)

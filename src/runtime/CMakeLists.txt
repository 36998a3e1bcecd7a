target_sources(sprat PRIVATE executor.cpp parallel.cpp thread_pool.cpp)

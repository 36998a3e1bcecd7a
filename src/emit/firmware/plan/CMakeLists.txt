sprat_sources(sprat OPTIMIZE -Os lower.cpp placement.cpp plan.cpp select_elementwise.cpp select_layer.cpp
              select_layout.cpp select_pool.cpp task.cpp tiling.cpp)

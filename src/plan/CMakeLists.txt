target_sources(
  sprat
  PRIVATE arena.cpp
          plan.cpp
          select/arithmetic.cpp
          select/attention.cpp
          select/byte_steps.cpp
          select/conv.cpp
          select/convert.cpp
          select/depthwise.cpp
          select/layer.cpp
          select/matmul.cpp
          select/movement.cpp
          select/nibble_linear.cpp
          select/pointwise.cpp
          select/pool.cpp
          select/resample.cpp
          select/rows.cpp
          select/select.cpp
          select/transpose_words.cpp
          select/winograd.cpp
          stage_plan.cpp
          tiling.cpp
          weight_cache.cpp)

# Packing is most of a model's load time, and its loops want the vectoriser.
set_source_files_properties(select/transpose_words.cpp select/layer.cpp select/winograd.cpp TARGET_DIRECTORY sprat
                            PROPERTIES COMPILE_OPTIONS -O3)

add_subdirectory(firmware)

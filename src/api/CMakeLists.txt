sprat_sources(sprat OPTIMIZE -Os c_api.cpp check_inputs.cpp describe.cpp input_ranges.cpp model.cpp
              scores.cpp session.cpp tensor.cpp)
target_sources(sprat PRIVATE version.cpp)
set_property(SOURCE version.cpp TARGET_DIRECTORY sprat PROPERTY COMPILE_DEFINITIONS SPRAT_VERSION="${PROJECT_VERSION}")

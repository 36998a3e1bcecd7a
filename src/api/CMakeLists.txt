target_sources(sprat PRIVATE c_api.cpp check_inputs.cpp describe.cpp machine.cpp model.cpp monitors.cpp peak.cpp session.cpp tensor.cpp)
set_property(SOURCE c_api.cpp TARGET_DIRECTORY sprat PROPERTY COMPILE_OPTIONS -DSPRAT_VERSION="${PROJECT_VERSION}")

add_library(sprat_data STATIC stb_image.cpp)
add_library(sprat::data ALIAS sprat_data)
if(NOT SPRAT_TFLITE AND NOT SPRAT_TORCHSCRIPT)
  target_sources(sprat_data PRIVATE ../zip/zip.cpp)
endif()
# A full optimiser would take most of the time to compile these.
target_compile_options(sprat_data PRIVATE $<$<CONFIG:Release>:-O1>)
sprat_sources(sprat_data exact.cpp files.cpp fit_input.cpp image.cpp inputs.cpp log.cpp normalization.cpp npy.cpp
              npz.cpp numbers.cpp preprocess.cpp resize.cpp source.cpp)
sprat_sources(sprat_data labels.cpp sample_arrays.cpp sample_folders.cpp samples.cpp true_classes.cpp)
target_include_directories(sprat_data PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sprat_data SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(sprat_data PUBLIC sprat::measure PRIVATE fmt::fmt ZLIB::ZLIB)

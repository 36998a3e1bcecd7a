if(NOT TARGET sprat_cli OR NOT TARGET sprat::text)
  return()
endif()

add_library(fuzz_targets OBJECT archive.cpp targets.cpp ../../src/data/npy.cpp ../../src/data/npz.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(fuzz_targets PRIVATE SPRAT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC sprat::text fmt::fmt ZLIB::ZLIB)

sprat_test(replay_test calls_test.cpp replay_test.cpp)
target_link_libraries(replay_test PRIVATE fuzz_targets)

# Always defined, so that clang-tidy sees it.
add_library(fuzz_driver OBJECT EXCLUDE_FROM_ALL)
sprat_sources(fuzz_driver fuzzer.cpp mutators.cpp)
target_link_libraries(fuzz_driver PRIVATE fuzz_targets)

if(SPRAT_BUILD_FUZZER)
  # The kernels are left unguided: their loops would only slow it down.
  foreach(guided sprat sprat_text fuzz_targets)
    target_compile_options(${guided} PRIVATE -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth)
  endforeach()
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_driver fuzz_targets -fsanitize=fuzzer)
endif()

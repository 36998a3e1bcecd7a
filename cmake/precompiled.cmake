# Precompiles the standard headers for the engine's units that are built for size, which are most. GCC refuses such a
# header for a unit with other flags.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR NOT CMAKE_BUILD_TYPE STREQUAL Release)
  return()
endif()

file(CONFIGURE OUTPUT sprat_headers.cpp CONTENT "")
add_library(sprat_headers OBJECT ${PROJECT_BINARY_DIR}/sprat_headers.cpp)
target_compile_options(sprat_headers PRIVATE -Os)
target_link_libraries(sprat_headers PRIVATE fmt::fmt Threads::Threads)
target_precompile_headers(sprat_headers PRIVATE <algorithm> <cmath> <filesystem> <functional> <map> <memory> <mutex>
                          <numeric> <optional> <ranges> <set> <span> <unordered_map> <variant> <vector> <fmt/format.h>)
target_precompile_headers(sprat REUSE_FROM sprat_headers)

get_target_property(sources sprat SOURCES)
list(FILTER sources EXCLUDE REGEX "^\\$<")
foreach(source ${sources})
  get_source_file_property(options ${source} COMPILE_OPTIONS)
  if(NOT options MATCHES -Os)
    set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
endforeach()

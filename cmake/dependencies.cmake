# Each library comes from the system if it is there, and otherwise from a pinned release.
include(FetchContent)

# sprat_dependency(<package> <url of the release> [find_package arguments])
macro(sprat_dependency package url)
  find_package(${package} QUIET ${ARGN})
  if(NOT ${package}_FOUND)
    FetchContent_Declare(${package} URL ${url})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
sprat_dependency(fmt https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz 8)

if(SPRAT_BUILD_TESTS)
  sprat_dependency(GTest https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz)
endif()

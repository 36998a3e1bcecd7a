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

# FlatBuffers is a compiler that runs on the host, and headers of the same version that suit any target.
find_program(SPRAT_HOST_FLATC flatc)
get_filename_component(flatc_folder "${SPRAT_HOST_FLATC}" DIRECTORY)
find_path(SPRAT_HOST_FLATBUFFERS flatbuffers/flatbuffers.h HINTS ${flatc_folder}/../include NO_CMAKE_FIND_ROOT_PATH)
if(SPRAT_HOST_FLATC AND SPRAT_HOST_FLATBUFFERS)
  set(SPRAT_FLATC ${SPRAT_HOST_FLATC})
  # A copy, so that a cross-compiler does not see the host's other headers.
  set(SPRAT_FLATBUFFERS_INCLUDE ${PROJECT_BINARY_DIR}/flatbuffers-include)
  file(COPY ${SPRAT_HOST_FLATBUFFERS}/flatbuffers DESTINATION ${SPRAT_FLATBUFFERS_INCLUDE})
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Cross-compiling needs flatc and FlatBuffers' headers on the host "
                      "(Debian: flatbuffers-compiler and libflatbuffers-dev)")
else()
  foreach(part TESTS FLATLIB FLATHASH)
    set(FLATBUFFERS_BUILD_${part} OFF CACHE BOOL "")
  endforeach()
  set(FLATBUFFERS_INSTALL OFF CACHE BOOL "")
  FetchContent_Declare(flatbuffers URL https://github.com/google/flatbuffers/archive/refs/tags/v24.3.25.tar.gz)
  FetchContent_MakeAvailable(flatbuffers)
  set(SPRAT_FLATC flatc)
  set(SPRAT_FLATBUFFERS_INCLUDE ${flatbuffers_SOURCE_DIR}/include)
endif()

if(SPRAT_BUILD_TESTS)
  sprat_dependency(GTest https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz)
endif()

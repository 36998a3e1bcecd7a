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
# The compiler beside the headers comes first, since ExecuTorch's Python package puts another on the path.
find_path(SPRAT_HOST_FLATBUFFERS flatbuffers/flatbuffers.h NO_CMAKE_FIND_ROOT_PATH)
find_program(SPRAT_HOST_FLATC flatc HINTS ${SPRAT_HOST_FLATBUFFERS}/../bin NO_CMAKE_FIND_ROOT_PATH)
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

if(SPRAT_BUILD_CLI)
  sprat_dependency(nlohmann_json https://github.com/nlohmann/json/releases/download/v3.11.2/json.tar.xz 3.10)
  sprat_dependency(CLI11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz 2.1)
  find_package(ZLIB REQUIRED)

  # stb has no CMake package and no releases.
  find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
  if(NOT STB_INCLUDE_DIR)
    FetchContent_Declare(stb URL https://github.com/nothings/stb/archive/8b5f1f3.tar.gz)
    FetchContent_MakeAvailable(stb)
    set(STB_INCLUDE_DIR ${stb_SOURCE_DIR})
  endif()
endif()

if(SPRAT_BUILD_TESTS)
  sprat_dependency(GTest https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz)
endif()

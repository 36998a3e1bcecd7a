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
find_path(SPRAT_HOST_FMT fmt/format-inl.h NO_CMAKE_FIND_ROOT_PATH)
# The host's library suits neither another processor nor a recent Clang, which mangles a name in it otherwise.
if(SPRAT_HOST_FMT AND (CMAKE_CROSSCOMPILING OR CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  file(COPY ${SPRAT_HOST_FMT}/fmt DESTINATION ${PROJECT_BINARY_DIR}/fmt-include)
  add_library(sprat_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_library.cpp)
  add_library(fmt::fmt ALIAS sprat_fmt)
  target_include_directories(sprat_fmt SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/fmt-include)
  # A compiler drops a function that it has inlined everywhere. GCC can keep them, and is half the size at -Os.
  target_compile_options(sprat_fmt PRIVATE "$<IF:$<CXX_COMPILER_ID:Clang>,-O1;-fno-inline,-Os;-fkeep-inline-functions>")
else()
  sprat_dependency(fmt https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz 8)
endif()

find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND AND (SPRAT_TFLITE OR SPRAT_TORCHSCRIPT OR SPRAT_BUILD_MEASURE))
  enable_language(C)
  FetchContent_Declare(zlib URL https://github.com/madler/zlib/archive/refs/tags/v1.3.1.tar.gz)
  set(ZLIB_BUILD_EXAMPLES OFF CACHE BOOL "")
  FetchContent_MakeAvailable(zlib)
  target_include_directories(zlibstatic INTERFACE ${zlib_SOURCE_DIR} ${zlib_BINARY_DIR})
  add_library(ZLIB::ZLIB ALIAS zlibstatic)
endif()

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

# protozero is only headers. They are copied for the same reason as FlatBuffers'.
find_path(SPRAT_HOST_PROTOZERO protozero/pbf_reader.hpp NO_CMAKE_FIND_ROOT_PATH)
if(NOT SPRAT_HOST_PROTOZERO)
  FetchContent_Declare(protozero URL https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
                       SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(protozero)
  set(SPRAT_HOST_PROTOZERO ${protozero_SOURCE_DIR}/include)
endif()
set(SPRAT_PROTOZERO_INCLUDE ${PROJECT_BINARY_DIR}/protozero-include)
file(COPY ${SPRAT_HOST_PROTOZERO}/protozero DESTINATION ${SPRAT_PROTOZERO_INCLUDE})

if(SPRAT_BUILD_MEASURE OR SPRAT_BUILD_TEXT)
  sprat_dependency(nlohmann_json https://github.com/nlohmann/json/releases/download/v3.11.2/json.tar.xz 3.10)
endif()

if(SPRAT_BUILD_CLI)
  sprat_dependency(CLI11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz 2.1)
endif()

if(SPRAT_BUILD_MEASURE)
  # stb has no CMake package and no releases.
  find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
  if(NOT STB_INCLUDE_DIR)
    FetchContent_Declare(stb URL https://github.com/nothings/stb/archive/8b5f1f3.tar.gz)
    FetchContent_MakeAvailable(stb)
    set(STB_INCLUDE_DIR ${stb_SOURCE_DIR})
  endif()
endif()

if(SPRAT_BUILD_TESTS AND CMAKE_CROSSCOMPILING AND EXISTS /usr/src/googletest)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
  target_compile_options(gtest PRIVATE -O0)
elseif(SPRAT_BUILD_TESTS)
  sprat_dependency(GTest https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz)
endif()

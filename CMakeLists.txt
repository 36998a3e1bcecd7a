cmake_minimum_required(VERSION 3.22)
project(sprat VERSION 0.1.0 LANGUAGES CXX)

option(SPRAT_BUILD_CLI "Build the sprat command" ${PROJECT_IS_TOP_LEVEL})
option(SPRAT_BUILD_MEASURE "Build the libraries that measure models and read photos and arrays; the command needs them" OFF)
option(SPRAT_INSTALL "Build the shared library, and install it" ${PROJECT_IS_TOP_LEVEL})
option(SPRAT_BUILD_PYTHON "Build the Python package, which needs nanobind and the command" OFF)
option(SPRAT_BUILD_JAVA "Build the Java library's native part" OFF)
option(SPRAT_PTE "Read ExecuTorch's files" ON)
option(SPRAT_ONNX "Read ONNX files" ON)
option(SPRAT_TFLITE "Read LiteRT's .tflite files, which needs zlib" ON)
option(SPRAT_TORCHSCRIPT "Read TorchScript files, which needs zlib" ON)
option(SPRAT_TOOLS "Add convert, quantize and embed to the library; the command needs them" ON)
option(SPRAT_BUILD_TEXT "Build tokenizers and text generation" ${SPRAT_BUILD_CLI})
option(SPRAT_BUILD_TESTS "Build the tests and the kernel benchmark" OFF)
option(SPRAT_WIDE_KERNELS "On x86-64, add the kernels for AVX-VNNI and AVX-512" ON)
option(SPRAT_BUILD_FUZZER "Build the fuzzer, and guide it through the engine; needs Clang" OFF)
option(SPRAT_UNITY "Compile neighbouring files as one unit, which is much faster from scratch" ON)
option(SPRAT_WERROR "Treat warnings as errors" OFF)

if(SPRAT_BUILD_CLI)
  set(SPRAT_BUILD_MEASURE ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# A fused multiply-add rounds differently, so each one is written out.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers
                    $<$<BOOL:${SPRAT_WERROR}>:-Werror>)

# Clang objects to libstdc++ 12's use of its own deprecated functions.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

include(cmake/dependencies.cmake)
include(cmake/sources.cmake)

# The engine. Each folder under src/ adds its own sources.
add_library(sprat STATIC)
add_library(sprat::sprat ALIAS sprat)
target_compile_features(sprat PUBLIC cxx_std_20)
target_include_directories(sprat PUBLIC include PRIVATE src)
target_include_directories(sprat SYSTEM PRIVATE ${SPRAT_PROTOZERO_INCLUDE})
target_link_libraries(sprat PRIVATE fmt::fmt Threads::Threads)
add_subdirectory(src)
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  # Checking every pointer in the unrolled kernels takes five times as long to compile. Each access is still checked.
  get_directory_property(kernel_sets DIRECTORY src/kernels BUILDSYSTEM_TARGETS)
  if(CMAKE_CXX_FLAGS MATCHES address)
    set(unscoped -fno-sanitize-address-use-after-scope)
  endif()
  foreach(kernel_set ${kernel_sets})
    target_compile_options(${kernel_set} PRIVATE -O1 -fno-unroll-loops ${unscoped}
                           -fno-sanitize=null,alignment,pointer-overflow,object-size)
  endforeach()
endif()

if(SPRAT_BUILD_TEXT)
  add_subdirectory(src/text)
endif()

if(SPRAT_BUILD_MEASURE)
  add_subdirectory(src/measure)
  add_subdirectory(src/data)
endif()
if(SPRAT_BUILD_CLI)
  add_subdirectory(cli)
endif()

# Android asks for pages of 16 KB.
set(SPRAT_SHARED_LINK_OPTIONS LINKER:--gc-sections LINKER:-z,max-page-size=16384)
if(SPRAT_INSTALL)
  include(cmake/install.cmake)
endif()
if(SPRAT_BUILD_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(SPRAT_BUILD_JAVA)
  add_subdirectory(bindings/java)
endif()

if(SPRAT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

# Each library comes from the system if it is there, and otherwise from its pinned release.
include(${CMAKE_CURRENT_LIST_DIR}/releases.cmake)

# sprat_host_headers(<variable> <header>): where this machine has the header, whatever the target.
function(sprat_host_headers variable header)
  # A cross-compiler's toolchain knows nothing of this machine's folders, such as Homebrew's.
  if(CMAKE_CROSSCOMPILING)
    set(folders /usr/include /usr/local/include /opt/homebrew/include /opt/local/include)
  endif()
  find_path(${variable} ${header} PATHS ${folders} ${ARGN} NO_CMAKE_FIND_ROOT_PATH)
endfunction()

# sprat_headers(<name> <header> <variable>): sets the variable to an include folder for a library that is only headers.
function(sprat_headers name header variable)
  string(TOUPPER SPRAT_HOST_${name} host)
  sprat_host_headers(${host} ${header})
  if(${host})
    # A copy, so that a cross-compiler does not see the host's other headers.
    cmake_path(GET header PARENT_PATH top)
    set(folder ${PROJECT_BINARY_DIR}/${name}-include)
    file(COPY ${${host}}/${top} DESTINATION ${folder})
  else()
    sprat_fetch(${name} folder)
    string(APPEND folder /include)
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

# sprat_header_package(<name> <least version> <header>): defines <name>::<name>.
macro(sprat_header_package name version header)
  if(CMAKE_CROSSCOMPILING)
    sprat_headers(${name} ${header} folder)
  else()
    find_package(${name} ${version} QUIET)
    if(NOT ${name}_FOUND)
      sprat_fetch(${name} folder)
      string(APPEND folder /include)
    endif()
  endif()
  if(NOT TARGET ${name}::${name})
    add_library(${name}::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(${name}::${name} INTERFACE ${folder})
  endif()
endmacro()

# sprat_library(<target> <include folder> <sources>...): compiles a library whose warnings are not ours.
function(sprat_library target headers)
  add_library(${target} STATIC EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${target} SYSTEM PUBLIC ${headers})
  target_compile_options(${target} PRIVATE -w)
endfunction()

find_package(Threads REQUIRED)

sprat_host_headers(SPRAT_HOST_FMT fmt/format-inl.h)
# The host's library suits neither another processor nor a recent Clang, which mangles a name in it otherwise.
if(SPRAT_HOST_FMT AND (CMAKE_CROSSCOMPILING OR CMAKE_CXX_COMPILER_ID STREQUAL Clang))
  sprat_headers(fmt fmt/format-inl.h folder)
  sprat_library(sprat_fmt ${folder} ${CMAKE_CURRENT_LIST_DIR}/fmt_library.cpp)
  # A compiler drops a function that it has inlined everywhere. GCC can keep them, and is half the size at -Os.
  target_compile_options(sprat_fmt PRIVATE "$<IF:$<CXX_COMPILER_ID:GNU>,-Os;-fkeep-inline-functions,-O1;-fno-inline>")
  if(EMSCRIPTEN)
    # Locales would add to the download. Without the flag, the destructor of fmt's exception is left out.
    target_compile_definitions(sprat_fmt PRIVATE FMT_STATIC_THOUSANDS_SEPARATOR=44)
    target_compile_options(sprat_fmt PRIVATE "SHELL:-Xclang -mno-constructor-aliases")
  endif()
elseif(NOT CMAKE_CROSSCOMPILING)
  find_package(fmt 8 QUIET)
endif()
if(NOT TARGET fmt::fmt)
  if(NOT TARGET sprat_fmt)
    sprat_fetch(fmt folder)
    sprat_library(sprat_fmt ${folder}/include ${folder}/src/format.cc)
  endif()
  add_library(fmt::fmt ALIAS sprat_fmt)
endif()

find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND AND (SPRAT_TFLITE OR SPRAT_TORCHSCRIPT OR SPRAT_BUILD_MEASURE))
  sprat_fetch(zlib folder)
  set(sources adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil)
  list(TRANSFORM sources REPLACE ".+" "${folder}/\\0.c")
  sprat_library(sprat_zlib ${folder} ${sources})
  # Before 1.3.1, zlib takes macOS for the classic Mac OS, and defines `fdopen` away.
  target_compile_definitions(sprat_zlib PRIVATE $<$<PLATFORM_ID:Darwin>:fdopen=fdopen>)
  add_library(ZLIB::ZLIB ALIAS sprat_zlib)
endif()

# FlatBuffers is a compiler that runs on the host, and headers of the same version that suit any target. The compiler
# beside the headers comes first, since ExecuTorch's Python package puts another on the path.
sprat_host_headers(SPRAT_HOST_FLATBUFFERS flatbuffers/flatbuffers.h)
find_program(SPRAT_HOST_FLATC flatc HINTS ${SPRAT_HOST_FLATBUFFERS}/../bin NO_CMAKE_FIND_ROOT_PATH)
if(SPRAT_HOST_FLATC AND SPRAT_HOST_FLATBUFFERS)
  set(SPRAT_FLATC ${SPRAT_HOST_FLATC})
  sprat_headers(flatbuffers flatbuffers/flatbuffers.h SPRAT_FLATBUFFERS_INCLUDE)
else()
  sprat_fetch(flatbuffers folder)
  set(SPRAT_FLATBUFFERS_INCLUDE ${folder}/include)
  # A project of its own, so that the host's compiler builds it. It reads two small files, so it is not optimised.
  include(ExternalProject)
  set(flatc ${PROJECT_BINARY_DIR}/flatc/flatc)
  if(CMAKE_HOST_WIN32)
    string(APPEND flatc .exe)
  endif()
  ExternalProject_Add(
    sprat_build_flatc SOURCE_DIR ${folder} BINARY_DIR ${PROJECT_BINARY_DIR}/flatc EXCLUDE_FROM_ALL ON
    CMAKE_ARGS --no-warn-unused-cli -Wno-deprecated -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_BUILD_TYPE=None
               $<$<NOT:$<BOOL:${CMAKE_CROSSCOMPILING}>>:-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}>
               -DCMAKE_CXX_FLAGS=-w -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DFLATBUFFERS_BUILD_TESTS=OFF
    BUILD_COMMAND ${CMAKE_COMMAND} --build . --target flatc
    INSTALL_COMMAND ""
    BUILD_BYPRODUCTS ${flatc})
  set(SPRAT_FLATC sprat_flatc)
  add_executable(sprat_flatc IMPORTED GLOBAL)
  set_target_properties(sprat_flatc PROPERTIES IMPORTED_LOCATION ${flatc})
  add_dependencies(sprat_flatc sprat_build_flatc)
endif()

sprat_headers(protozero protozero/pbf_reader.hpp SPRAT_PROTOZERO_INCLUDE)

if(SPRAT_BUILD_MEASURE OR SPRAT_BUILD_TEXT)
  sprat_header_package(nlohmann_json 3.10 nlohmann/json.hpp)
endif()

if(SPRAT_BUILD_CLI)
  sprat_header_package(CLI11 2.1 CLI/CLI.hpp)
endif()

if(SPRAT_BUILD_MEASURE)
  sprat_host_headers(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
  if(NOT STB_INCLUDE_DIR)
    sprat_fetch(stb STB_INCLUDE_DIR)
  endif()
endif()

if(SPRAT_BUILD_TESTS)
  if(NOT CMAKE_CROSSCOMPILING)
    find_package(GTest QUIET)
  endif()
  if(NOT GTest_FOUND)
    if(CMAKE_CROSSCOMPILING AND EXISTS /usr/src/googletest)
      set(folder /usr/src/googletest)
    else()
      sprat_fetch(GTest folder)
    endif()
    string(APPEND folder /googletest)
    sprat_library(sprat_gtest ${folder}/include ${folder}/src/gtest-all.cc ${folder}/src/gtest_main.cc)
    target_include_directories(sprat_gtest PRIVATE ${folder})
    target_compile_options(sprat_gtest PRIVATE -O0)
    target_link_libraries(sprat_gtest PUBLIC Threads::Threads)
    add_library(GTest::gtest_main ALIAS sprat_gtest)
  endif()
endif()

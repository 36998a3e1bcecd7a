# The pinned release of each library, for machines that lack it.
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()
include(FetchContent)

set(sprat_sources_default "$ENV{SPRAT_SOURCES}")
if(NOT sprat_sources_default AND CMAKE_CROSSCOMPILING)
  set(sprat_sources_default ${PROJECT_SOURCE_DIR}/build/env/sources)
endif()
set(SPRAT_SOURCES ${sprat_sources_default} CACHE PATH
    "A folder with libraries' sources, each unpacked under its name in cmake/releases.cmake, to use instead of downloads")

# sprat_release(<name> <SHA-256> <url>... [FetchContent's options])
function(sprat_release name hash)
  # No such subfolder exists, so FetchContent only unpacks. Several releases' own builds fail under CMake 4, or
  # install files of their own.
  FetchContent_Declare(${name} URL ${ARGN} URL_HASH SHA256=${hash} SOURCE_SUBDIR unbuilt)
endfunction()

sprat_release(CLI11 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da
              https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz)
sprat_release(flatbuffers f81c3162b1046fe8b84b9a0dbdd383e24fdbcf88583b9cb6028f90d04d90696a
              https://github.com/google/flatbuffers/archive/v25.12.19.tar.gz)
sprat_release(fmt 8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0
              https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz)
sprat_release(GTest 6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5
              https://github.com/google/googletest/archive/refs/tags/v1.18.0.tar.gz)
sprat_release(nlohmann_json 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187
              https://github.com/nlohmann/json/archive/v3.12.0.tar.gz)
sprat_release(pcre2-8 8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07
              https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz)
sprat_release(protozero 6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25
              https://github.com/mapbox/protozero/archive/refs/tags/v1.8.1.tar.gz)
# stb has no releases. This is stb_image 2.30.
sprat_release(stb 594c2fe35d49488b4382dbfaec8f98366defca819d916ac95becf3e75f4200b3
              https://raw.githubusercontent.com/nothings/stb/013ac3beddff3dbffafd5177e7972067cd2b5083/stb_image.h
              DOWNLOAD_NO_EXTRACT ON)
sprat_release(utf8proc abfed50b6d4da51345713661370290f4f4747263ee73dc90356299dfc7990c78
              https://github.com/JuliaStrings/utf8proc/archive/v2.11.3.tar.gz)
sprat_release(zlib bb329a0a2cd0274d05519d61c667c062e06990d72e125ee2dfa8de64f0119d16
              https://github.com/madler/zlib/releases/download/v1.3.2/zlib-1.3.2.tar.gz
              https://zlib.net/fossils/zlib-1.3.2.tar.gz)

# sprat_fetch(<name> <variable>): sets the variable to the folder of that library's sources.
function(sprat_fetch name variable)
  if(SPRAT_SOURCES AND IS_DIRECTORY ${SPRAT_SOURCES}/${name})
    set(${variable} ${SPRAT_SOURCES}/${name} PARENT_SCOPE)
    return()
  endif()
  FetchContent_MakeAvailable(${name})
  FetchContent_GetProperties(${name} SOURCE_DIR folder)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

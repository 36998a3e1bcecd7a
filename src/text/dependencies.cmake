# PCRE2 and utf8proc, from the system if they are there, and otherwise from a pinned release, built static.

# sprat_c_library(<library> <header> <url> <the release's target>): defines the target sprat_<library>.
function(sprat_c_library library header url target)
  find_library(SPRAT_LIBRARY_${library} ${library})
  find_path(SPRAT_INCLUDE_${library} ${header})
  add_library(sprat_${library} INTERFACE)
  if(SPRAT_LIBRARY_${library} AND SPRAT_INCLUDE_${library})
    target_link_libraries(sprat_${library} INTERFACE ${SPRAT_LIBRARY_${library}})
    target_include_directories(sprat_${library} SYSTEM INTERFACE ${SPRAT_INCLUDE_${library}})
    return()
  endif()
  FetchContent_Declare(${library} URL ${url})
  FetchContent_MakeAvailable(${library})
  target_compile_options(${target} PRIVATE -w)
  target_link_libraries(sprat_${library} INTERFACE ${target})
endfunction()

# These variables stand for the releases' options, in this folder only.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(BUILD_SHARED_LIBS OFF)
set(PCRE2_BUILD_PCRE2GREP OFF CACHE BOOL "")
set(PCRE2_BUILD_TESTS OFF CACHE BOOL "")
set(PCRE2_SUPPORT_JIT ON CACHE BOOL "")
set(UTF8PROC_INSTALL OFF)
sprat_c_library(pcre2-8 pcre2.h
                https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.44/pcre2-10.44.tar.gz pcre2-8-static)
sprat_c_library(utf8proc utf8proc.h https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz utf8proc)

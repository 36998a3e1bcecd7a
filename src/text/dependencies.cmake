# PCRE2 and utf8proc, from the system if they are there, and otherwise from their pinned releases, built static.

# sprat_system_library(<library> <header>): defines the target sprat_<library> if the system has both.
function(sprat_system_library library header)
  find_library(SPRAT_LIBRARY_${library} ${library})
  find_path(SPRAT_INCLUDE_${library} ${header})
  if(SPRAT_LIBRARY_${library} AND SPRAT_INCLUDE_${library})
    add_library(sprat_${library} INTERFACE)
    target_link_libraries(sprat_${library} INTERFACE ${SPRAT_LIBRARY_${library}})
    target_include_directories(sprat_${library} SYSTEM INTERFACE ${SPRAT_INCLUDE_${library}})
  endif()
endfunction()

sprat_system_library(pcre2-8 pcre2.h)
if(NOT TARGET sprat_pcre2-8)
  sprat_fetch(pcre2-8 folder)
  # These variables stand for the release's options, in this folder only.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  set(PCRE2_BUILD_PCRE2GREP OFF CACHE BOOL "")
  set(PCRE2_BUILD_TESTS OFF CACHE BOOL "")
  set(PCRE2_SHOW_REPORT OFF CACHE BOOL "")
  set(PCRE2_STATIC_PIC ON CACHE BOOL "")
  if(NOT EMSCRIPTEN)
    set(PCRE2_SUPPORT_JIT ON CACHE BOOL "")
  endif()
  # Excluding it also keeps its install rules out of ours.
  add_subdirectory(${folder} pcre2 EXCLUDE_FROM_ALL)
  target_compile_options(pcre2-8-static PRIVATE -w)
  add_library(sprat_pcre2-8 ALIAS pcre2-8-static)
endif()

sprat_system_library(utf8proc utf8proc.h)
if(NOT TARGET sprat_utf8proc)
  sprat_fetch(utf8proc folder)
  sprat_library(sprat_utf8proc ${folder} ${folder}/utf8proc.c)
  target_compile_definitions(sprat_utf8proc PUBLIC UTF8PROC_STATIC)
endif()

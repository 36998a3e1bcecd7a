# For code that makes plans. An app on a phone pays for its size more than for its speed.
if(EMSCRIPTEN OR CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  set(SPRAT_PLANNING -Os)
else()
  set(SPRAT_PLANNING -O2)
endif()

# sprat_sources(<target> [OPTIMIZE <flag>] <files>...): adds files that are compiled as one unit.
#
# Most of a file's compile time goes on headers and templates that its neighbours use too, so this more than halves
# a build. The files' private names must differ. CMake's own unity builds leave out any file with flags of its own.
function(sprat_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" OPTIMIZE "")
  set(files ${arg_UNPARSED_ARGUMENTS})
  list(GET files 0 first)
  list(TRANSFORM files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  if(SPRAT_UNITY)
    cmake_path(GET first STEM name)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/units/${target}/${name}.cpp)
    set(text "")
    foreach(file ${files})
      # Relative, so that a compiler cache serves every checkout.
      file(RELATIVE_PATH file ${CMAKE_CURRENT_BINARY_DIR}/units/${target} ${file})
      string(APPEND text "#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n")
    endforeach()
    file(CONFIGURE OUTPUT ${unit} CONTENT "@text@" @ONLY)
    set(files ${unit})
    # GCC takes an included file for a header.
    set_property(SOURCE ${unit} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS
                 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  target_sources(${target} PRIVATE ${files})
  # A page must download it all. The references may still compute a layer, so they stay faster.
  if(EMSCRIPTEN AND arg_OPTIMIZE MATCHES "^-O[1s]$" AND NOT CMAKE_CURRENT_SOURCE_DIR MATCHES "/src/ops$")
    set(arg_OPTIMIZE -Oz)
  endif()
  # Under the sanitizers the optimiser takes three times as long, which only the fuzzer's hot code repays.
  if(CMAKE_BUILD_TYPE STREQUAL Sanitize AND (NOT SPRAT_BUILD_FUZZER OR CMAKE_CURRENT_SOURCE_DIR MATCHES "/(emit|quantize)"))
    set_property(SOURCE ${files} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS -O0)
  elseif(arg_OPTIMIZE)
    set_property(SOURCE ${files} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
                 $<$<CONFIG:Release>:${arg_OPTIMIZE}>)
  endif()
endfunction()

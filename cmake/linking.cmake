# How each system's linker is told to drop unused code, and what a shared library exports.

# sprat_export(<target> <version script> <Mach-O patterns>...): the library exports only those names. On Windows it
# exports what its .def file lists, or what its source marks.
function(sprat_export target script)
  if(APPLE)
    list(JOIN ARGN "\n" patterns)
    file(CONFIGURE OUTPUT ${target}.exports CONTENT "@patterns@\n" @ONLY)
    target_link_options(${target} PRIVATE LINKER:-dead_strip
                        LINKER:-exported_symbols_list,${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  elseif(WIN32)
    target_link_options(${target} PRIVATE LINKER:--gc-sections)
  else()
    # Android asks for pages of 16 KB.
    target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:-z,max-page-size=16384
                        LINKER:--version-script=${script})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  endif()
endfunction()

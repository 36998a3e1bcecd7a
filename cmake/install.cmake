# The engine and the other parts that are built, as one shared library, with their headers, a CMake package and a
# pkg-config file.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(parts "")
foreach(part text measure data)
  if(TARGET sprat_${part})
    list(APPEND parts ${part})
  endif()
endforeach()
list(TRANSFORM parts PREPEND sprat_ OUTPUT_VARIABLE libraries)
list(PREPEND libraries sprat)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)

add_library(sprat_shared SHARED ${objects})
set_target_properties(sprat_shared PROPERTIES OUTPUT_NAME sprat EXPORT_NAME sprat VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(sprat_shared PRIVATE ${libraries})
sprat_export(sprat_shared ${CMAKE_CURRENT_LIST_DIR}/exports.map _sprat_* __ZN5sprat* __ZNK5sprat*)
if(WIN32)
  # Compilers here share no C++ ABI, so the DLL has the C API alone.
  set(declarations "")
  foreach(part "" ${parts})
    set(c_api ${PROJECT_SOURCE_DIR}/include/sprat/${part}/c_api.h)
    if(EXISTS ${c_api})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${c_api})
      file(READ ${c_api} header)
      string(APPEND declarations "${header}")
    endif()
  endforeach()
  string(REGEX MATCHALL "sprat_[a-z0-9_]+\\(" functions "${declarations}")
  list(REMOVE_DUPLICATES functions)
  string(REGEX REPLACE "\\(;?" "\n" functions "${functions}")
  file(CONFIGURE OUTPUT sprat.def CONTENT "EXPORTS\n@functions@" @ONLY)
  target_sources(sprat_shared PRIVATE ${PROJECT_BINARY_DIR}/sprat.def)
  set_target_properties(sprat_shared PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
endif()
target_include_directories(sprat_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(sprat_shared INTERFACE cxx_std_20)

set(headers c_api cpu file_kind model model_info plan_info result session sprat tensor types)
if(SPRAT_TOOLS OR SPRAT_BUILD_MEASURE)
  list(APPEND headers accuracy closeness convert embed quantize)
endif()
list(APPEND headers ${parts})
list(TRANSFORM headers REPLACE ".+" "include/sprat/\\0.h")
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sprat)
install(TARGETS sprat_shared EXPORT sprat)
foreach(part ${parts})
  if(EXISTS ${PROJECT_SOURCE_DIR}/include/sprat/${part})
    install(DIRECTORY include/sprat/${part} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sprat)
  endif()
  # So that a project links the same names whether sprat is installed or built with it.
  add_library(sprat_shared_${part} INTERFACE)
  set_target_properties(sprat_shared_${part} PROPERTIES EXPORT_NAME ${part})
  target_link_libraries(sprat_shared_${part} INTERFACE sprat_shared)
  install(TARGETS sprat_shared_${part} EXPORT sprat)
endforeach()
if(SPRAT_BUILD_CLI)
  install(TARGETS sprat_cli)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/sprat)
install(EXPORT sprat NAMESPACE sprat:: FILE sprat-config.cmake DESTINATION ${package})
write_basic_package_version_file(sprat-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sprat-config-version.cmake DESTINATION ${package})

# Relative to the file itself, so that the installed tree can be moved.
file(RELATIVE_PATH headers_from_here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT sprat.pc @ONLY CONTENT [[
Name: sprat
Description: On-device inference for .pte, ONNX, .tflite and TorchScript files
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@headers_from_here@
Libs: -L${pcfiledir}/.. -lsprat
]])
install(FILES ${PROJECT_BINARY_DIR}/sprat.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

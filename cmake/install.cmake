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
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

# All its code comes from the static libraries, but a target needs a source.
file(CONFIGURE OUTPUT shared.cpp CONTENT "")
add_library(sprat_shared SHARED ${PROJECT_BINARY_DIR}/shared.cpp)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(sprat_shared PROPERTIES OUTPUT_NAME sprat EXPORT_NAME sprat VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
target_link_libraries(sprat_shared PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive ${libraries})
target_link_options(sprat_shared PRIVATE ${SPRAT_SHARED_LINK_OPTIONS} LINKER:--version-script=${exports})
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

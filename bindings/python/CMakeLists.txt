find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS core.cpp)
target_link_libraries(_core PRIVATE sprat)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(_core sprat_cli)

if(SKBUILD)
  install(TARGETS _core DESTINATION sprat)
  install(TARGETS sprat_cli DESTINATION sprat/bin)
  return()
endif()

# The package as a wheel has it, made of links, for `PYTHONPATH=build/release/python`.
set(package ${PROJECT_BINARY_DIR}/python/sprat)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/sprat ${package}/bin/sprat SYMBOLIC)
file(GLOB modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sprat sprat/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sprat/${module} ${package}/${module} SYMBOLIC)
endforeach()

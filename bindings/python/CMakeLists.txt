if(NOT (SPRAT_BUILD_CLI AND SPRAT_BUILD_TEXT AND SPRAT_ONNX AND SPRAT_TFLITE))
  message(FATAL_ERROR "The Python package needs SPRAT_BUILD_CLI, SPRAT_BUILD_TEXT, SPRAT_ONNX and SPRAT_TFLITE")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# It holds the command too, so that a wheel has one copy of the engine.
if(SPRAT_PYTHON_SPLIT)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${backend})
sprat_sources(_core commands.cpp core.cpp file_details.cpp runner.cpp text.cpp)
target_include_directories(_core SYSTEM PRIVATE ${SPRAT_PROTOZERO_INCLUDE})
target_link_libraries(_core PRIVATE sprat_commands)
sprat_export(_core ${CMAKE_CURRENT_SOURCE_DIR}/exports.map _PyInit__core)

if(SKBUILD)
  install(TARGETS _core DESTINATION sprat COMPONENT python)
  return()
endif()

# The package as a wheel has it, made of links, for `PYTHONPATH=build/release/python`.
set(package ${PROJECT_BINARY_DIR}/python/sprat)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sprat sprat/*.py)
foreach(module ${modules})
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sprat/${module} ${package}/${module} SYMBOLIC COPY_ON_ERROR)
endforeach()

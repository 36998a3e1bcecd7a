add_library(sprat_jni SHARED module.cpp)
target_link_libraries(sprat_jni PRIVATE sprat $<$<BOOL:${ANDROID}>:android>)
target_link_options(sprat_jni PRIVATE ${SPRAT_SHARED_LINK_OPTIONS}
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sprat_jni PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(TARGET sprat_text)
  target_sources(sprat_jni PRIVATE text.cpp)
  target_link_libraries(sprat_jni PRIVATE sprat_text)
endif()

# The NDK has jni.h. Elsewhere the host's serves any processor.
if(NOT ANDROID)
  find_program(SPRAT_JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  file(REAL_PATH ${SPRAT_JAVAC} javac)
  cmake_path(SET headers NORMALIZE ${javac}/../../include)
  target_include_directories(sprat_jni SYSTEM PRIVATE ${headers} ${headers}/linux)
  set_target_properties(sprat_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

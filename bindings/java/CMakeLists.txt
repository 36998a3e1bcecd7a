add_library(sprat_jni SHARED module.cpp)
target_link_libraries(sprat_jni PRIVATE sprat $<$<BOOL:${ANDROID}>:android>)
sprat_export(sprat_jni ${CMAKE_CURRENT_SOURCE_DIR}/exports.map _Java_*)

if(TARGET sprat_text)
  target_sources(sprat_jni PRIVATE text.cpp)
  target_link_libraries(sprat_jni PRIVATE sprat_text)
endif()

# The NDK has jni.h. Elsewhere the host's serves any processor.
if(NOT ANDROID)
  find_program(SPRAT_JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  file(REAL_PATH ${SPRAT_JAVAC} javac)
  cmake_path(SET headers NORMALIZE ${javac}/../../include)
  file(GLOB host_header ${headers}/*/jni_md.h)
  cmake_path(GET host_header PARENT_PATH host_headers)
  target_include_directories(sprat_jni SYSTEM PRIVATE ${headers} ${host_headers})
  set_target_properties(sprat_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

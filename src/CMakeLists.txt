# A folder may use only those before it.
foreach(folder base kernels runtime graph ops passes plan import api)
  add_subdirectory(${folder})
endforeach()
if(SPRAT_TOOLS OR SPRAT_BUILD_CLI)
  add_subdirectory(accuracy)
  add_subdirectory(emit)
  add_subdirectory(quantize)
endif()

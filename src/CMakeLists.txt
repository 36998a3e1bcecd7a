# A folder may use only those before it.
foreach(folder base kernels runtime graph ops passes plan import api emit quantize)
  add_subdirectory(${folder})
endforeach()

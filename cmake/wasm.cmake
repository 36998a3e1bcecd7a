# The first cache of a WebAssembly build: emcmake cmake -C cmake/wasm.cmake
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
set(CMAKE_C_FLAGS "-msimd128 -pthread" CACHE STRING "")
set(CMAKE_CXX_FLAGS "-msimd128 -pthread -fwasm-exceptions" CACHE STRING "")
# Above -O1 a link runs Binaryen, and conda-forge's is too old for its Emscripten. The runtime optimises anyway.
# The memory's largest size is also in bindings/javascript/sprat/runtime.ts.
set(link -O1 -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=2GB -sSTACK_SIZE=4MB -sDEFAULT_PTHREAD_STACK_SIZE=512KB
         -Wno-pthreads-mem-growth -Wl,--compress-relocations,--strip-debug)
list(JOIN link " " link)
set(CMAKE_EXE_LINKER_FLAGS "${link}" CACHE STRING "")
# A test program's link would first compile the system libraries for its own flags, which takes minutes.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY CACHE STRING "")

set(SPRAT_BUILD_MEASURE ON CACHE BOOL "")
foreach(part BUILD_CLI BUILD_TEXT INSTALL TOOLS)
  set(SPRAT_${part} OFF CACHE BOOL "")
endforeach()

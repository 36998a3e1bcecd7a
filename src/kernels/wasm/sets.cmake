# Without exceptions, Emscripten would turn on another kind of long jump, which clashes with them.
add_compile_options(-sSUPPORT_LONGJMP=0)

# A runtime refuses a whole module for one instruction that it lacks. So the library has only SIMD128's kernels.
sprat_kernels(simd128 simd128 "${all_sources}")
target_sources(sprat PRIVATE $<TARGET_OBJECTS:kernels_simd128>)

sprat_kernels(relaxed relaxed "${all_sources};kernels.cpp" -mrelaxed-simd)
sprat_kernels(relaxed_dot relaxed_dot "${byte_sources}" -mrelaxed-simd)
sprat_kernels(relaxed_vnni relaxed_vnni "${byte_sources}" -mrelaxed-simd -DSPRAT_EXACT_DOT)
if(SPRAT_BUILD_TESTS)
  # Lets a CPU without AVX-VNNI test those kernels' source.
  sprat_kernels(twin relaxed_vnni "${byte_sources}" -mrelaxed-simd)
endif()
add_library(relaxed_cpu OBJECT ${PROJECT_SOURCE_DIR}/src/base/cpu.cpp)
target_include_directories(relaxed_cpu PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(relaxed_cpu PRIVATE -mrelaxed-simd)

# Gives a program the relaxed kernels instead. It then has its own kernel table and list of instruction sets, so
# the linker takes neither from the library.
function(sprat_link_relaxed program)
  target_link_libraries(${program} PRIVATE kernels_relaxed kernels_relaxed_dot kernels_relaxed_vnni relaxed_cpu)
endfunction()

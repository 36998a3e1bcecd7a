target_sources(sprat PRIVATE kernels.cpp)

set(byte_sources conv_u8.cpp depthwise_u8.cpp dynamic_conv.cpp dynamic_linear.cpp matmul_u8.cpp
                 nibble_linear.cpp peak.cpp)
set(dot_sources ${byte_sources} winograd_u8.cpp)
set(all_sources
    ${dot_sources}
    arithmetic_f32.cpp
    arithmetic_u8.cpp
    attention_f32.cpp
    cache.cpp
    channelwise_f32.cpp
    coded_linear.cpp
    conv_f32.cpp
    convert.cpp
    convert_16.cpp
    depthwise_f32.cpp
    fixed_point_u8.cpp
    fourier.cpp
    lookup.cpp
    matmul_f32.cpp
    mean.cpp
    movement.cpp
    narrow_groups.cpp
    pointwise_f32.cpp
    pool.cpp
    recurrent_f32.cpp
    resize.cpp
    roi_align.cpp
    rotary_f32.cpp
    rows_f32.cpp
    scatter.cpp
    selection.cpp
    winograd_1d_f32.cpp
    winograd_f32.cpp)

# Compiles sources into the namespace sprat::kernels::<name>, with the geometry of Isa::<isa>.
function(sprat_kernels name isa sources)
  add_library(kernels_${name} OBJECT ${sources})
  target_include_directories(kernels_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(kernels_${name} PRIVATE SPRAT_SET=${name} SPRAT_ISA=${isa})
  target_compile_options(kernels_${name} PRIVATE -O2 -fno-exceptions -fno-rtti ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND -mavx2 IN_LIST ARGN)
    # GCC takes longer to read x86's intrinsics than to compile many a kernel. And it warns of the vectors that they
    # leave undefined on purpose.
    target_precompile_headers(kernels_${name} PRIVATE <immintrin.h>)
    target_compile_options(kernels_${name} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endfunction()

if(EMSCRIPTEN)
  include(wasm/sets.cmake)
  return()
endif()

sprat_kernels(scalar scalar "${all_sources}")
set(sets scalar)
set(avx2 -mavx2 -mfma)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT SPRAT_WIDE_KERNELS)
  sprat_kernels(avx2 avx2 "${all_sources}" ${avx2})
  list(APPEND sets avx2)
  target_compile_definitions(sprat PRIVATE SPRAT_WITHOUT_WIDE_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  sprat_kernels(avx2 avx2 "${all_sources}" ${avx2})
  sprat_kernels(avxvnni avxvnni "${dot_sources}" ${avx2} -mavxvnni)
  sprat_kernels(avx512 avx512 "${all_sources}" ${avx512})
  sprat_kernels(avx512vnni avx512vnni "${dot_sources}" ${avx512} -mavx512vnni)
  sprat_kernels(avx512vbmi avx512vnni lookup.cpp ${avx512} -mavx512vbmi)
  list(APPEND sets avx2 avxvnni avx512 avx512vnni avx512vbmi)
  if(SPRAT_BUILD_TESTS)
    # Lets a CPU without AVX-VNNI test those kernels' source.
    sprat_kernels(twin avxvnni "${dot_sources}" ${avx2} -mavx512vl -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  # Every arm64 CPU has NEON, so there the portable kernels serve only to check the others, and are kept small.
  target_compile_options(kernels_scalar PRIVATE -DSPRAT_COMPACT -Os -fno-asynchronous-unwind-tables -fno-unwind-tables)
  # Scheduled for in-order cores, but only once registers are assigned, or GCC makes the larger tiles spill.
  set(neon -DSPRAT_NEON -mtune=cortex-a55 -falign-loops=4 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(dotprod -march=armv8.2-a+dotprod)
  set(i8mm -march=armv8.2-a+dotprod+i8mm)
  set(fp16 -march=armv8.2-a+fp16)
  if(APPLE)
    # Apple's cores are out of order. This is the one spelling of a feature that Apple's Clang and Zig share.
    set(neon -DSPRAT_NEON)
    set(feature "SHELL:-Xclang -target-feature -Xclang ")
    set(dotprod ${feature}+dotprod)
    set(i8mm ${dotprod} ${feature}+i8mm)
    set(fp16 ${feature}+fullfp16)
  endif()
  sprat_kernels(neon neon "${all_sources}" ${neon})
  sprat_kernels(dotprod dotprod "${byte_sources}" ${neon} ${dotprod})
  sprat_kernels(i8mm i8mm "${byte_sources}" ${neon} ${i8mm})
  sprat_kernels(fp16 neon arm/conv_f16.cpp ${neon} ${fp16})
  list(APPEND sets neon dotprod i8mm fp16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm|aarch64")
  target_compile_options(kernels_scalar PRIVATE -DSPRAT_COMPACT -mfpu=vfpv3-d16)
  sprat_kernels(neon neon "${all_sources}" -DSPRAT_ARMV7 -march=armv7-a -mfpu=neon-vfpv4 -flax-vector-conversions)
  list(APPEND sets neon)
endif()
foreach(name ${sets})
  target_sources(sprat PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endforeach()

# Builds for any Linux with glibc 2.17 or later, by the compilers that `make dist` installs. SPRAT_PROCESSOR is x86_64
# or aarch64.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${SPRAT_PROCESSOR})
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SPRAT_PROCESSOR)
cmake_path(SET tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/env/manylinux/bin/${SPRAT_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${tools}-gcc)
set(CMAKE_CXX_COMPILER ${tools}-g++)
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-ffunction-sections -fdata-sections")
endforeach()
# The unwinder stays the system's, which a host program shares with every library that throws.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--gc-sections")
endforeach()
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -static-libgcc")

# This machine's compiled libraries need a newer glibc.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_BINARY_DIR}/no-libraries)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

# A firmware for QEMU. `make firmware` builds and runs it for both cores.
#   cmake -S examples/firmware -B build/firmware/cortex-m55 -DCORE=cortex-m55 -DSPRAT=$PWD/build/release/sprat
#   cmake --build build/firmware/cortex-m55 --target run
cmake_minimum_required(VERSION 3.22)
set(CORE cortex-m55 CACHE STRING "cortex-m55 or cortex-m4")
set(SPRAT sprat CACHE STRING "The sprat command")
set(board_cortex-m55 mps3-an547)
set(board_cortex-m4 mps2-an386)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(firmware LANGUAGES C CXX)
add_compile_options(-mcpu=${CORE} -mthumb -mfloat-abi=hard -O2 -Wall -Wextra)
add_link_options(-mcpu=${CORE} -mthumb -mfloat-abi=hard)

# These lines are all that sprat adds to a firmware's build.
execute_process(COMMAND ${SPRAT} embed ${PROJECT_SOURCE_DIR}/add.pte --target ${CORE} -o ${PROJECT_BINARY_DIR}/add
                        COMMAND_ERROR_IS_FATAL ANY)
add_subdirectory(${PROJECT_BINARY_DIR}/add add_build)

add_executable(firmware main.c startup.c)
target_link_libraries(firmware PRIVATE sprat_add)
target_link_options(firmware PRIVATE --specs=rdimon.specs -nostartfiles -Wl,--gc-sections -L${PROJECT_SOURCE_DIR}
                    -T${PROJECT_SOURCE_DIR}/${CORE}.ld)

add_custom_target(
  run
  COMMAND qemu-system-arm -M ${board_${CORE}} -display none -serial none -monitor none -nic none -semihosting
          -kernel $<TARGET_FILE:firmware>
  DEPENDS firmware
  USES_TERMINAL)

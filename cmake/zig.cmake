# The Clang inside Zig, which brings the headers and the C++ library of each target. `zig_target` names one.
file(GLOB zig ${CMAKE_CURRENT_LIST_DIR}/../build/env/zig/lib/python*/site-packages/ziglang/zig)
if(NOT zig)
  message(FATAL_ERROR "Zig is not in build/env/zig. `make build-windows` and `make build-macos` put it there")
endif()
set(CMAKE_C_COMPILER ${zig} cc -target ${zig_target})
set(CMAKE_CXX_COMPILER ${zig} c++ -target ${zig_target})
set(CMAKE_AR ${zig} CACHE FILEPATH "")
set(CMAKE_RC_COMPILER ${zig})
set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_DIR}/zig_rules.cmake)
foreach(language C CXX)
  # Unlike Clang, it adds these by default.
  set(CMAKE_${language}_FLAGS_INIT "-g0 -fno-sanitize=undefined")
endforeach()
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# None of this machine's compiled libraries suits the target.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_BINARY_DIR}/no-libraries)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

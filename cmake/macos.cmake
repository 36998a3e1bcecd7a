# Cross-compiles for macOS 12 and later on Apple silicon. On a Mac, the preset `release` does that.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_SYSTEM_VERSION 21)
set(zig_target aarch64-macos.12.0)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
# CMake asks for this tool, but needs it only to change a path that is right from the start here.
set(CMAKE_INSTALL_NAME_TOOL true)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)

# A project outside sprat's, which finds the installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(sprat 0.1 REQUIRED)

foreach(source main.cpp tools.cpp misuse.c options.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sprat::sprat)
endforeach()

add_executable(parts parts.cpp)
target_link_libraries(parts PRIVATE sprat::data sprat::measure sprat::text)

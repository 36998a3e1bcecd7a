# A project outside sprat's, which finds the installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(sprat 0.1 REQUIRED)

add_executable(in_cpp main.cpp)
target_link_libraries(in_cpp PRIVATE sprat::sprat)

add_executable(in_c misuse.c)
target_link_libraries(in_c PRIVATE sprat::sprat)

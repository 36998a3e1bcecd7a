#pragma once

#include <atomic>

namespace sprat::test {

// Calls of operator new so far, in a test program that links allocations.cpp.
extern std::atomic<long> allocations;

}  // namespace sprat::test

#pragma once

#include <atomic>

namespace sprat::test {

// Calls of operator new so far, in a test program that links allocations.cpp.
extern std::atomic<long> allocations;
// The allocation that brings the count to this fails.
extern std::atomic<long> failing_allocation;

}  // namespace sprat::test

#include "runtime/allocations.h"

#include <cstdlib>
#include <new>

std::atomic<long> sprat::test::allocations = 0;
std::atomic<long> sprat::test::failing_allocation = -1;

void* operator new(size_t size) {
  const bool refused = ++sprat::test::allocations == sprat::test::failing_allocation;
  void* block = refused ? nullptr : std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++sprat::test::allocations;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

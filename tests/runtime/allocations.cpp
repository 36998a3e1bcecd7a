#include "runtime/allocations.h"

#include <cstdlib>
#include <new>

std::atomic<long> sprat::test::allocations = 0;

void* operator new(size_t size) {
  ++sprat::test::allocations;
  void* block = std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

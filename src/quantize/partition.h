#pragma once

#include <numeric>
#include <vector>

namespace sprat::quantizer {

// Disjoint sets of the numbers below a size. Each set goes by one of its members.
class Partition {
 public:
  explicit Partition(size_t size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), size_t{0}); }

  size_t find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(size_t a, size_t b) {
    const size_t root = find(b);
    parents_[find(a)] = root;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace sprat::quantizer

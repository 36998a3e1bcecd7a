#include "graph/dim.h"

#include <algorithm>

#include "base/checked.h"
#include "graph/symbols.h"

namespace sprat {

Dim::Dim(int64_t offset, Expression* expression) : offset_(offset), expression_(expression) {}

int64_t Dim::value_of(const Expression& expression) { return expression.value; }

Dim Dim::settled() const {
  return is_open() && expression_->least == expression_->most ? Dim(hint()) : *this;
}

bool Dim::is_count() const {
  return is_open() && expression_->from_count && expression_->least != expression_->most &&
         expression_->least + offset_ < 2;
}

std::pair<int64_t, size_t> Dim::identity() const { return {offset_, is_open() ? expression_->id : 0}; }

int64_t Dim::pin() const {
  Symbols::guard_difference(*this, hint(), 0, 0);
  return hint();
}

bool Dim::guard_equal(Dim a, Dim b) {
  const bool equal = a.hint() == b.hint();
  equal ? Symbols::guard_difference(a, b, 0, 0) : Symbols::guard_unequal(a, b);
  return equal;
}

bool Dim::guard_less(Dim a, Dim b) {
  const bool less = a.hint() < b.hint();
  less ? Symbols::guard_difference(a, b, {}, -1) : Symbols::guard_difference(a, b, 0, {});
  return less;
}

Dim operator+(Dim a, Dim b) {
  if (!a.is_open()) std::swap(a, b);
  return a.is_open() ? Symbols::sum(a, b, 1) : checked_add(b.offset_, a.offset_);
}

Dim operator-(Dim a, Dim b) {
  if (a.is_open() || b.is_open()) return Symbols::sum(a, b, -1);
  int64_t difference = 0;
  require(!__builtin_sub_overflow(a.offset_, b.offset_, &difference), "{} - {} overflows", a, b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  if (!a.is_open() && !b.is_open()) return checked_mul(a.offset_, b.offset_);
  if (!a.is_open()) std::swap(a, b);
  return !b.is_open() && b.offset_ == 1 ? a : Symbols::product(a, b);
}

Dim operator/(Dim a, Dim b) {
  require(b != 0, "{} cannot be divided by zero", a);
  if (!b.is_open() && (b.offset_ == 1 || b.offset_ == -1)) return a * b;
  return a.is_open() || b.is_open() ? Symbols::quotient(a, b) : a.offset_ / b.offset_;
}

Dim operator%(Dim a, Dim b) { return a - a / b * b; }

std::optional<Dim> exact_quotient(Dim a, Dim b) {
  if (a.is_open() || b.is_open()) return Symbols::exact_quotient(a, b);
  return b != 0 && a % b == 0 ? std::optional(a / b) : std::nullopt;
}

Dim smaller(Dim a, Dim b) { return a.is_count() || b.is_count() ? Symbols::minimum(a, b) : std::min(a, b); }

bool surely_equal(Dim a, Dim b) {
  return a.is_count() || b.is_count() ? a.identity() == b.identity() : a == b;
}

bool surely_equal(const Dims& a, const Dims& b) {
  if (!a.has_count() && !b.has_count()) return a == b;
  return std::ranges::equal(a, b, [](Dim left, Dim right) { return surely_equal(left, right); });
}

Dims::Dims(const Shape& fixed) : rank_(fixed.rank()) { std::ranges::copy(fixed, dims_); }

Dims::Dims(std::span<const Dim> dims) {
  for (const Dim dim : dims) push_back(dim);
}

void Dims::push_back(Dim dim) {
  if (rank_ == Shape::max_rank)
    fail(Code::limit_exceeded, "a tensor has more than {} dimensions, sprat's limit", Shape::max_rank);
  dims_[rank_++] = dim;
}

Dim Dims::product(int64_t first, int64_t last) const {
  Dim count = 1;
  for (int64_t axis = first; axis < last; ++axis) count *= dims_[axis];
  return count;
}

bool Dims::is_open() const { return std::ranges::any_of(*this, &Dim::is_open); }

bool Dims::has_count() const { return std::ranges::any_of(*this, &Dim::is_count); }

Shape Dims::hint() const {
  Shape shape;
  for (const Dim dim : *this) shape.push_back(dim.hint());
  return shape;
}

Shape Dims::pinned() const {
  Shape shape;
  for (const Dim dim : *this) shape.push_back(dim.pinned());
  return shape;
}

bool operator==(const Dims& a, const Dims& b) {
  if (a.rank_ != b.rank_) return false;
  // One pair that differs is guard enough, and a fixed pair needs none.
  int differing = -1;
  for (int axis = 0; axis < a.rank_; ++axis) {
    if (a[axis].hint() == b[axis].hint()) continue;
    if (!a[axis].is_open() && !b[axis].is_open()) return false;
    differing = axis;
  }
  return differing >= 0 ? a[differing] == b[differing] : std::equal(a.begin(), a.end(), b.begin());
}

}  // namespace sprat

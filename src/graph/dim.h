// Dimensions that may be open, so that one graph serves many shapes.
//
// A graph is traced with real sizes. An open Dim has such a size, its hint, and also an expression over
// symbols: the sizes of the inputs, and sizes that come from data. Arithmetic builds expressions. A
// comparison answers by the hints, and records a guard: the graph is good only for sizes that would answer
// alike. Taking a Dim as a plain integer pins it, which is the narrowest guard. So code that knows nothing of
// open dimensions costs a trace for each size, and is never wrong.
#pragma once

#include <concepts>
#include <optional>
#include <vector>

#include "base/failure.h"

namespace sprat {

class Symbols;
struct Expression;

class Dim {
 public:
  constexpr Dim(int64_t fixed = 0) : offset_(fixed) {}
  Dim(std::floating_point auto) = delete;

  bool is_open() const { return expression_ != nullptr; }
  // The present size, with no guard: for messages, and for choices that are right either way.
  int64_t hint() const { return is_open() ? offset_ + value_of(*expression_) : offset_; }
  int64_t pinned() const { return is_open() ? pin() : offset_; }
  // The same as a fixed Dim, if the guards leave it only one size.
  Dim settled() const;
  // Whether it counts what the data selects, such as boxes, and may be 0 or 1 without being traced again.
  // Those sizes come often and in ever new combinations, so common operators avoid guards against them.
  bool is_count() const;
  // Equal for Dims that are the same whatever the symbols are.
  std::pair<int64_t, size_t> identity() const;

  // These fail on overflow. Division rounds towards zero.
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator/(Dim a, Dim b);
  friend Dim operator%(Dim a, Dim b);
  Dim operator-() const { return Dim() - *this; }
  Dim& operator+=(Dim other) { return *this = *this + other; }
  Dim& operator-=(Dim other) { return *this = *this - other; }
  Dim& operator*=(Dim other) { return *this = *this * other; }

  friend bool operator==(Dim a, Dim b) {
    return a.expression_ == b.expression_ ? a.offset_ == b.offset_ : guard_equal(a, b);
  }
  friend bool operator<(Dim a, Dim b) {
    return a.expression_ == b.expression_ ? a.offset_ < b.offset_ : guard_less(a, b);
  }
  friend bool operator>(Dim a, Dim b) { return b < a; }
  friend bool operator<=(Dim a, Dim b) { return !(b < a); }
  friend bool operator>=(Dim a, Dim b) { return !(a < b); }

  // a / b, if b divides a whatever the symbols are.
  friend std::optional<Dim> exact_quotient(Dim a, Dim b);

 private:
  friend class Symbols;

  Dim(int64_t offset, Expression* expression);
  static int64_t value_of(const Expression& expression);
  static bool guard_equal(Dim a, Dim b);
  static bool guard_less(Dim a, Dim b);
  int64_t pin() const;

  int64_t offset_;
  Expression* expression_ = nullptr;
};

// For a >= 0 and b > 0.
inline Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }

// The minimum, with no guard on a count.
Dim smaller(Dim a, Dim b);
// For a shortcut that equal sizes allow but do not need. It puts no guard on a count, and then says no.
bool surely_equal(Dim a, Dim b);

// A Shape whose entries may be open.
class Dims {
 public:
  Dims() = default;
  Dims(const Shape& fixed);
  // These three fail beyond `Shape::max_rank`.
  Dims(std::initializer_list<Dim> dims) : Dims(std::span(dims.begin(), dims.size())) {}
  explicit Dims(std::span<const Dim> dims);
  void push_back(Dim dim);

  int rank() const { return rank_; }
  Dim& operator[](int64_t axis) { return dims_[axis]; }
  Dim operator[](int64_t axis) const { return dims_[axis]; }
  Dim back() const { return dims_[rank_ - 1]; }
  Dim* begin() { return dims_; }
  Dim* end() { return dims_ + rank_; }
  const Dim* begin() const { return dims_; }
  const Dim* end() const { return dims_ + rank_; }

  Dim product(int64_t first, int64_t last) const;
  Dim elements() const { return product(0, rank_); }

  bool is_open() const;
  bool has_count() const;
  Shape hint() const;
  Shape pinned() const;

  friend bool operator==(const Dims& a, const Dims& b);

 private:
  int rank_ = 0;
  Dim dims_[Shape::max_rank];
};

bool surely_equal(const Dims& a, const Dims& b);

}  // namespace sprat

template <>
struct fmt::formatter<sprat::Dim> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(sprat::Dim dim, format_context& context) {
    return fmt::format_to(context.out(), "{}", dim.hint());
  }
};

template <>
struct fmt::formatter<sprat::Dims> : fmt::formatter<sprat::Shape> {
  static auto format(const sprat::Dims& dims, format_context& context) {
    return fmt::formatter<sprat::Shape>::format(dims.hint(), context);
  }
};

// Writes open dimensions as arithmetic that a file does when it runs.
#pragma once

#include <map>

#include "emit/guards.h"
#include "ops/elementwise.h"

namespace sprat::emit {

// `Number` is how a format names one integer. Each expression is written once.
template <class Number>
class SizeArithmetic {
 public:
  Number number(Dim size) {
    const auto [offset, id] = size.identity();
    if (id == 0) return fixed(offset);
    if (offset == 0) return expression(id);
    return once(size.identity(), [&, offset = offset, id = id] { return plus(expression(id), offset); });
  }

  // 1 where all the guards hold, and otherwise more. A reshape to that many elements is an assertion.
  Number one_unless_failed(std::span<const Guard> guards) {
    Number total = fixed(1);
    for (const Guard& guard : guards) {
      const Number above = plus(expression(guard.expression), -guard.value);
      const Number below = negated(above);
      Number excess = guard.kind == Guard::Kind::at_least  ? below
                      : guard.kind == Guard::Kind::at_most ? above
                                                           : combined(Binary::maximum, above, below);
      if (guard.kind == Guard::Kind::unequal) excess = plus(negated(excess), 1);
      total = combined(Binary::add, total, combined(Binary::maximum, excess, fixed(0)));
    }
    return total;
  }

 protected:
  explicit SizeArithmetic(const Symbols& symbols) : symbols_(&symbols) {}
  SizeArithmetic(const SizeArithmetic&) = default;
  virtual ~SizeArithmetic() = default;

  virtual Number fixed(int64_t value) = 0;
  virtual Number symbol(size_t index) = 0;
  // For add, multiply, minimum, maximum, and divide, whose operands are not negative.
  virtual Number combined(Binary kind, const Number& a, const Number& b) = 0;

  Number expression(size_t id) {
    return once({0, id}, [&] {
      const Expression& own = symbols_->expressions()[id - 1];
      if (!own.minimum && !own.quotient)
        return own.terms.empty() ? symbol(own.last_symbol) : sum_of(own.terms);
      const auto [first, second] = own.minimum ? *own.minimum : *own.quotient;
      const Number a = number(first);
      const Number b = number(second);
      if (own.minimum) return combined(Binary::minimum, a, b);
      // An empty tensor must not make a runtime divide by zero.
      return combined(Binary::divide, a, second.is_open() ? combined(Binary::maximum, b, fixed(1)) : b);
    });
  }

 private:
  using Identity = std::pair<int64_t, size_t>;

  Number once(Identity identity, const auto& write) {
    if (const auto found = known_.find(identity); found != known_.end()) return found->second;
    const Number written = write();
    return known_[identity] = written;
  }

  Number plus(const Number& a, int64_t b) { return combined(Binary::add, a, fixed(b)); }
  Number negated(const Number& a) { return combined(Binary::multiply, a, fixed(-1)); }

  Number sum_of(const std::vector<Term>& terms) {
    std::optional<Number> sum;
    for (const Term& term : terms) {
      std::optional<Number> product;
      if (term.coefficient != 1) product = fixed(term.coefficient);
      for (const Expression* factor : term.factors) {
        const Number next = expression(factor->id);
        product = product ? combined(Binary::multiply, *product, next) : next;
      }
      sum = sum ? combined(Binary::add, *sum, *product) : *product;
    }
    return *sum;
  }

  const Symbols* symbols_;
  std::map<Identity, Number> known_;
};

// The first axis among a graph's inputs that is this symbol.
inline std::pair<Value, int> axis_of_symbol(const Graph& graph, size_t symbol) {
  for (const Value input : graph.inputs) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.dims()[axis].identity() == std::pair<int64_t, size_t>(0, symbol + 1)) return {input, axis};
    }
  }
  fail(Code::internal, "no input has symbol {}", symbol);
}

}  // namespace sprat::emit

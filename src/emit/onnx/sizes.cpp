#include "emit/onnx/sizes.h"

namespace sprat::emit {

Name Sizes::vector(std::span<const Dim> sizes) {
  std::vector<Name> parts;
  Integers fixed;
  for (const Dim size : sizes) {
    if (!size.settled().is_open()) {
      fixed.push_back(size.hint());
      continue;
    }
    if (!fixed.empty()) parts.push_back(message_.integers(std::exchange(fixed, {})));
    parts.push_back(number(size));
  }
  if (!fixed.empty() || parts.empty()) parts.push_back(message_.integers(fixed));
  if (parts.size() == 1) return parts[0];
  Name& joined = vectors_[parts];
  if (joined.empty()) joined = message_.add_helper("Concat", parts, {{"axis", int64_t{0}}});
  return joined;
}

Name Sizes::number(Dim size) {
  const auto [offset, id] = size.identity();
  if (id == 0) return message_.integers({offset});
  if (offset == 0) return expression(id);
  Name& known = numbers_[size.identity()];
  if (known.empty()) known = message_.add_helper("Add", {expression(id), message_.integers({offset})});
  return known;
}

Name Sizes::expression(size_t id) {
  Name& known = numbers_[{0, id}];
  if (!known.empty()) return known;
  const Expression& own = symbols_.expressions()[id - 1];
  if (own.minimum)
    return known = message_.add_helper("Min", {number(own.minimum->first), number(own.minimum->second)});
  if (own.quotient) {
    Name divisor = number(own.quotient->second);
    // An empty tensor must not make a runtime divide by zero.
    if (own.quotient->second.is_open())
      divisor = message_.add_helper("Max", {divisor, message_.integers({1})});
    return known = message_.add_helper("Div", {number(own.quotient->first), divisor});
  }
  return known = own.terms.empty() ? read_(own.last_symbol) : sum_of(own.terms);
}

Name Sizes::sum_of(const std::vector<Term>& terms) {
  Name sum;
  for (const Term& term : terms) {
    Name product = term.coefficient == 1 ? Name() : message_.integers({term.coefficient});
    for (const Expression* factor : term.factors) {
      const Name next = expression(factor->id);
      product = product.empty() ? next : message_.add_helper("Mul", {product, next});
    }
    sum = sum.empty() ? product : message_.add_helper("Add", {sum, product});
  }
  return sum;
}

Name Sizes::checked_zero(std::span<const Guard> guards) {
  Name any_fails;
  for (const Guard& guard : guards) {
    constexpr const char* failures[] = {"Less", "Greater", "Equal", "Equal"};
    Name fails = message_.add_helper(failures[static_cast<size_t>(guard.kind)],
                                     {expression(guard.expression), message_.integers({guard.value})});
    if (guard.kind == Guard::Kind::equal) fails = message_.add_helper("Not", {fails});
    any_fails = any_fails.empty() ? fails : message_.add_helper("Or", {any_fails, fails});
  }
  const Name length =
      message_.add_helper("Add", {message_.cast(any_fails, DType::int64), message_.integers({1})});
  return message_.add("Reshape", {message_.integers({0}), length});
}

}  // namespace sprat::emit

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

Name Sizes::combined(Binary kind, const Name& a, const Name& b) {
  const char* type = kind == Binary::add        ? "Add"
                     : kind == Binary::multiply ? "Mul"
                     : kind == Binary::divide   ? "Div"
                     : kind == Binary::minimum  ? "Min"
                                                : "Max";
  return message_.add_helper(type, {a, b});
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

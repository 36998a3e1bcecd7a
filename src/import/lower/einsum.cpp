// Sums of products in Einstein's notation, as a chain of batched matrix products.
#include <algorithm>

#include "import/lower/compose.h"
#include "import/lower/layers.h"

namespace sprat::lower {
namespace {

// An operand, with a letter for each axis. Digits stand for the axes of an ellipsis, from its end.
struct Term {
  Value x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Shape axes_of(const std::string& some) const {
    Shape axes;
    for (const char label : some) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return axes;
  }
  Dims sizes_of(const std::string& some) const { return permuted(x.dims(), axes_of(some)); }
  Value ordered(const std::string& order) const { return ops::transpose(x, axes_of(order)); }
};

std::string spelled_out(std::string labels, int64_t hidden) {
  const size_t at = labels.find("...");
  if (at == std::string::npos) return labels;
  require(hidden >= 0 && hidden <= Shape::max_rank, "'{}' names too many axes", printable(labels));
  return labels.replace(at, 3, std::string("76543210").substr(static_cast<size_t>(Shape::max_rank - hidden)));
}

// A label that is repeated takes the diagonal.
Term term_of(Value x, const std::string& written) {
  const std::string labels = spelled_out(written, x.rank() + 3 - std::ssize(written));
  require(std::ssize(labels) == x.rank(), "'{}' does not fit shape {}", printable(written), x.dims());
  const Dims dense = dense_strides(x.dims());
  Term term;
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!term.has(labels[axis])) {
      term.labels += labels[axis];
      shape.push_back(x.dims()[axis]);
      strides.push_back(0);
    }
    const auto own = static_cast<int64_t>(term.labels.find(labels[axis]));
    require(shape[own] == x.dims()[axis], "'{}' does not fit shape {}", printable(written), x.dims());
    strides[own] += dense[axis];
  }
  term.x = ops::strided(x, shape, strides);
  return term;
}

Term summed_to(const Term& term, const std::string& needed) {
  std::string kept;
  std::string summed;
  for (const char label : term.labels) (needed.find(label) != std::string::npos ? kept : summed) += label;
  return {ops::reduce_axes(Reduce::sum, term.x, term.axes_of(summed), false), kept};
}

// One batched matrix product, which keeps the `needed` labels.
Term contracted(Term a, Term b, const std::string& needed) {
  a = summed_to(a, needed + b.labels);
  b = summed_to(b, needed + a.labels);
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  for (const char label : a.labels)
    (!b.has(label) ? rows : needed.find(label) != std::string::npos ? batch : inner) += label;
  for (const char label : b.labels) columns += a.has(label) ? "" : std::string(1, label);
  const Dims batches = broadcast_shapes(a.sizes_of(batch), b.sizes_of(batch));
  const Dims depth = broadcast_shapes(a.sizes_of(inner), b.sizes_of(inner));
  const auto matrices = [&](const Term& term, const std::string& own) {
    const Dims sizes = term.sizes_of(own);
    const Value whole =
        ops::broadcast_to(term.ordered(batch + own + inner), joined(joined(batches, sizes), depth));
    return ops::reshape(whole, {batches.elements(), sizes.elements(), depth.elements()});
  };
  const Value product = ops::matmul(matrices(a, rows), matrices(b, columns), true);
  return {ops::reshape(product, joined(joined(batches, a.sizes_of(rows)), b.sizes_of(columns))),
          batch + rows + columns};
}

}  // namespace

Value einstein_sum(std::string equation, const std::vector<Value>& operands) {
  constexpr size_t most_operands = 64;
  require(!operands.empty() && operands.size() <= most_operands, "'{}' cannot take {} operands",
          printable(equation), operands.size());
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms;
  std::string all;
  std::string rest = equation.substr(0, arrow) + ",";
  for (const Value operand : operands) {
    require(!rest.empty(), "'{}' has too few terms", printable(equation));
    const std::string written = rest.substr(0, rest.find(','));
    rest.erase(0, written.size() + 1);
    terms.push_back(term_of(operand, written));
    all += spelled_out(written, operand.rank() + 3 - std::ssize(written));
  }
  require(rest.empty(), "'{}' has too many terms", printable(equation));

  int64_t hidden = 0;
  while (all.find(static_cast<char>('0' + hidden)) != std::string::npos && hidden < Shape::max_rank) ++hidden;
  std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  result = spelled_out(result, hidden);

  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    total = contracted(total, terms[i], needed);
  }
  return summed_to(total, result).ordered(result);
}

}  // namespace sprat::lower

#include "import/torchscript/complex.h"

#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using namespace aten;
using Args = std::span<const Datum>;
using Keywords = std::span<const std::pair<std::string_view, Datum>>;

bool is_complex(const Datum& datum) { return datum.tensor() != nullptr && datum.tensor()->imaginary; }

bool holds_complex(const Datum& datum) {
  return is_complex(datum) ||
         (datum.collection() != nullptr && std::ranges::any_of(datum.collection()->items, is_complex));
}

Value imaginary_of(const Complex& z) {
  return z.imaginary ? z.imaginary : ops::full(z.real.graph(), z.real.open_type(), 0);
}

Tensor* sharing(Tensor* made, const Datum& source) {
  made->also_share(source.as_tensor());
  made->layout = Tensor::Layout::unknown;
  return made;
}

// Making and taking apart

Datum from_parts(Heap& heap, Args args) {
  const Value real = heap.value_of(args[0]);
  const Value imaginary = heap.value_of(args.back());
  require(args.size() == 2 && is_float(real.dtype()) && real.dtype() == imaginary.dtype(),
          "it needs two floats of one dtype");
  const Dims shape = broadcast_shapes(real.dims(), imaginary.dims());
  return tensor_of(heap, {ops::broadcast_to(real, shape), ops::broadcast_to(imaginary, shape)});
}

Complex turned(Value size, Value angle) {
  return {size * ops::unary(Unary::cos, angle), size * ops::unary(Unary::sin, angle)};
}

Datum polar(Heap& heap, Args args) {
  return tensor_of(heap, turned(heap.value_of(args[0]), heap.value_of(args.back())));
}

Datum view_as_complex(Heap& heap, Args args) {
  const Value pairs = heap.value_of(args[0]);
  require(pairs.rank() > 0 && pairs.dims().back() == 2, "shape {} does not end in pairs", pairs.dims());
  return sharing(tensor_of(heap, Complex::from_pairs(pairs)), args[0]);
}

Datum view_as_real(Heap& heap, Args args) {
  require(is_complex(args[0]), "its operand is not complex");
  return sharing(heap.tensor(parts_of(heap, args[0]).pairs()), args[0]);
}

Datum real_part(Heap& heap, Args args) {
  return is_complex(args[0]) ? sharing(heap.tensor(parts_of(heap, args[0]).real), args[0]) : args[0];
}

Datum imaginary_part(Heap& heap, Args args) {
  require(is_complex(args[0]), "its operand is not complex");
  return sharing(heap.tensor(parts_of(heap, args[0]).imaginary), args[0]);
}

Datum conjugate(Heap& heap, Args args) {
  if (!is_complex(args[0])) return args[0];
  const Complex z = parts_of(heap, args[0]);
  return sharing(tensor_of(heap, {z.real, ops::unary(Unary::neg, z.imaginary)}), args[0]);
}

Datum angle(Heap& heap, Args args) {
  const Complex z = parts_of(heap, args[0]);
  if (z.imaginary) return tensor_of(heap, {ops::binary(Binary::atan2, z.imaginary, z.real)});
  // That of -0 is 0.
  const Value x = ops::cast(z.real, at_least_float(z.real.dtype()));
  return tensor_of(heap, {ops::binary(Binary::atan2, number_like(x, 0),
                                      ops::where(ops::binary(Binary::equal, x, 0), number_like(x, 0), x))});
}

constexpr ComplexEntry complex_table[] = {
    {"complex aten::complex aten::Complex", from_parts},
    {"aten::polar", polar},
    {"aten::view_as_complex", view_as_complex},
    {"aten::view_as_real", view_as_real},
    {"aten::real", real_part},
    {"aten::imag", imaginary_part},
    {"aten::conj aten::_conj aten::conj_physical", conjugate},
    {"aten::angle", angle},
};

const ComplexEntry* find_entry(std::string_view name) {
  static const auto index = [] {
    std::map<std::string_view, const ComplexEntry*> by_name;
    for (const auto family : {std::span<const ComplexEntry>(complex_table), fourier_entries()}) {
      for (const ComplexEntry& known : family) {
        for (const std::string_view word : words_of(known.names)) by_name[word] = &known;
      }
    }
    return by_name;
  }();
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second;
}

// Arithmetic

// Both in the dtype and the shape of the result. A real one keeps no imaginary part.
std::pair<Complex, Complex> operands_of(Heap& heap, Args args) {
  require(args.size() > 1, "it needs two operands");
  const auto real_of = [&](const Datum& each) {
    return each.tensor() != nullptr ? Item(each.tensor()->read()) : heap.item_of(each);
  };
  const DType dtype = result_type({real_of(args[0]), real_of(args[1])});
  const auto converted = [&](const Datum& each) {
    return Complex{real_of(each).as_tensor(heap.graph, dtype),
                   is_complex(each) ? ops::cast(each.tensor()->imaginary, dtype) : Value()};
  };
  return {converted(args[0]), converted(args[1])};
}

Complex product(const Complex& a, const Complex& b) {
  if (!a.imaginary) return {a.real * b.real, a.real * b.imaginary};
  if (!b.imaginary) return product(b, a);
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// By the larger part, so that no square overflows or vanishes.
Value magnitude(const Complex& z) {
  const Value a = ops::unary(Unary::abs, z.real);
  const Value b = ops::unary(Unary::abs, z.imaginary);
  const Value larger = ops::binary(Binary::maximum, a, b);
  const Value ratio = ops::where(ops::binary(Binary::equal, a, b), number_like(a, 1),
                                 ops::binary(Binary::minimum, a, b) / larger);
  return larger * ops::unary(Unary::sqrt, ratio * ratio + 1);
}

Complex quotient(const Complex& a, const Complex& b) {
  const Value size = b.imaginary ? magnitude(b) : b.real;
  const Complex scaled =
      b.imaginary ? product(a, {b.real / size, ops::unary(Unary::neg, b.imaginary / size)}) : a;
  return {scaled.real / size, scaled.imaginary / size};
}

std::optional<Complex> computed(Heap& heap, std::string_view name, Args args) {
  if (name == "abs") return Complex{magnitude(parts_of(heap, args[0]))};
  if (name == "exp") {
    const Complex z = parts_of(heap, args[0]);
    return turned(ops::unary(Unary::exp, z.real), z.imaginary);
  }
  if (args.size() != 2 || (name != "add" && name != "sub" && name != "mul" && name != "div")) return {};
  const auto [a, b] = operands_of(heap, args);
  if (name == "mul") return product(a, b);
  if (name == "div") return quotient(a, b);
  const Binary kind = name == "add" ? Binary::add : Binary::subtract;
  return Complex{ops::binary(kind, a.real, b.real), ops::binary(kind, imaginary_of(a), imaginary_of(b))};
}

// These do the same to each part. Padding must be with zeros.
bool serves_each_part(std::string_view name) {
  static const std::vector<std::string_view> names = words_of(
      "view reshape flatten unflatten squeeze unsqueeze permute transpose swapaxes t mT movedim expand slice "
      "select "
      "narrow split split_with_sizes chunk unbind unfold contiguous detach cpu resolve_conj resolve_neg "
      "clone cat "
      "concat stack repeat roll flip index index_select gather neg sum mean cumsum pad zeros_like "
      "fft_fftshift "
      "fft_ifftshift");
  return std::ranges::count(names, name) != 0;
}

Datum one_part(Heap& heap, const Datum& datum, bool imaginary, bool is_data) {
  if (is_data && datum.tensor() != nullptr) {
    const Complex z = parts_of(heap, datum);
    return heap.tensor(imaginary ? imaginary_of(z) : z.real);
  }
  if (!is_data || datum.collection() == nullptr) return datum;
  Collection* list = heap.collection(Collection::Kind::list);
  for (const Datum& item : datum.collection()->items)
    list->items.push_back(one_part(heap, item, imaginary, item.tensor() != nullptr));
  return list;
}

Datum both_parts(Heap& heap, const Datum& real, const Datum& imaginary, const Datum* shared) {
  if (real.tensor() != nullptr) {
    Tensor* made = tensor_of(heap, {heap.value_of(real), heap.value_of(imaginary)});
    return shared != nullptr ? sharing(made, *shared) : made;
  }
  Collection* list = heap.collection(Collection::Kind::list);
  for (size_t i = 0; i < real.as_collection().items.size(); ++i)
    list->items.push_back(
        both_parts(heap, real.collection()->items[i], imaginary.as_collection().items[i], shared));
  return list;
}

}  // namespace

Complex Complex::from_pairs(Value pairs) {
  const int last = pairs.rank() - 1;
  const auto part = [&](int64_t index) { return without_axis(ops::slice_axis(pairs, last, index, 1), last); };
  return {part(0), pairs.dims().back() == 2 ? part(1) : Value()};
}

Value Complex::pairs() const {
  const int last = real.rank();
  if (!imaginary) return with_new_axis(real, last);
  return ops::concat({with_new_axis(real, last), with_new_axis(imaginary, last)}, last);
}

Complex parts_of(Heap& heap, const Datum& tensor) {
  heap.spend(1);
  return {tensor.as_tensor().read(), tensor.tensor()->imaginary};
}

Tensor* tensor_of(Heap& heap, const Complex& parts) {
  Tensor* tensor = heap.tensor(parts.real);
  tensor->imaginary = parts.imaginary;
  tensor->layout = Tensor::Layout::unknown;
  return tensor;
}

bool is_complex_operator(std::string_view name) { return find_entry(name) != nullptr; }

std::optional<Datum> apply_to_complex(Heap& heap, std::string_view name, Args args, Keywords keywords) {
  if (const ComplexEntry* known = find_entry(name)) {
    require(!args.empty(), "it has no operand");
    if (!keywords.empty())
      fail(Code::unsupported, "the argument '{}' is not supported", printable(keywords[0].first));
    return known->run(heap, args);
  }
  if (std::ranges::none_of(args, holds_complex)) return {};
  const std::string_view plain = name.substr(name.rfind(':') + 1);
  if (const std::optional<Complex> result = keywords.empty() ? computed(heap, plain, args) : std::nullopt)
    return tensor_of(heap, *result);
  const bool pads_with_other =
      plain == "pad" && args.size() > 3 && !args[3].is_none() && !args[3].is(Item(0.0));
  if (!serves_each_part(plain) || pads_with_other) return {};
  const auto on_part = [&](bool imaginary) {
    std::vector<Datum> own;
    for (const Datum& each : args) own.push_back(one_part(heap, each, imaginary, own.empty()));
    constexpr int newest_version = INT32_MAX;
    return apply_operator(heap, name, own, keywords, newest_version);
  };
  if (std::ranges::any_of(args.subspan(1), holds_complex)) return {};
  const Datum real = on_part(false);
  return both_parts(heap, real, on_part(true),
                    may_give_view(name) && is_complex(args[0]) ? args.data() : nullptr);
}

}  // namespace sprat::torchscript

#include "import/torchscript/builtins.h"

#include <algorithm>
#include <cmath>

#include "import/torchscript/complex.h"
#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

using Args = std::span<const Datum>;
using Answer = std::optional<Datum>;
using Kind = Collection::Kind;

Datum count(size_t size) { return Item(static_cast<int64_t>(size)); }

Item number_in(Heap& heap, const Datum& datum) {
  if (datum.tensor() == nullptr) return heap.item_of(datum);
  const Value x = heap.value_of(datum);
  require(x.elements() == 1, "a tensor of shape {} is not one number", x.dims());
  return call(heap.graph, "aten::_local_scalar_dense", {x});
}

// Numbers

Answer on_numbers(Heap& heap, std::string_view name, Args args) {
  if (!std::ranges::all_of(args, &Datum::is_number)) return {};
  Item::List numbers;
  for (const Datum& each : args) numbers.push_back(*each.scalar());
  return call(heap.graph, fmt::format("executorch_prim::{}.Scalar", name), std::move(numbers));
}

template <Spelling Name>
Answer arithmetic(Heap& heap, Args args) {
  return on_numbers(heap, Name.text, args);
}

template <Spelling Name>
Answer convert(Heap& heap, Args args) {
  if (args[0].text() != nullptr) {
    const std::string& text = *args[0].text();
    require(text == "inf" || text == "-inf" || text == "nan", "'{}' is not a number", printable(text));
    return Item(text == "nan" ? NAN : text == "inf" ? HUGE_VAL : -HUGE_VAL);
  }
  const Datum number = number_in(heap, args[0]);
  return on_numbers(heap, Name.text, {&number, 1});
}

Answer item(Heap& heap, Args args) { return number_in(heap, args[0]); }

// For Python's functions of numbers that ExecuTorch has no operator for.
template <Spelling Name, DType Operands, DType Result>
Answer like_tensors(Heap& heap, Args args) {
  if (!std::ranges::all_of(args, &Datum::is_number)) return {};
  Item::List operands;
  DType common = Operands;
  for (const Datum& each : args) common = aten::promote(common, each.scalar()->dtype());
  for (const Datum& each : args) operands.emplace_back(each.scalar()->as_tensor(heap.graph, common));
  const Value result = call(heap.graph, Name.text, std::move(operands)).tensor();
  return number_in(heap, heap.tensor(ops::cast(result, Result == DType::boolean ? common : Result)));
}

template <Spelling Name>
constexpr auto keeping_type = like_tensors<Name, DType::boolean, DType::boolean>;
template <Spelling Name>
constexpr auto of_reals = like_tensors<Name, DType::float64, DType::float64>;

template <Spelling Name>
Answer fold(Heap& heap, Args args) {
  if (args[0].collection() != nullptr) args = args[0].collection()->items;
  if (args.empty()) return Item(int64_t{0});
  Answer result = args[0].is_number() ? Answer(args[0]) : Answer();
  for (size_t i = 1; i < args.size() && result; ++i)
    result = on_numbers(heap, Name.text, std::vector{*result, args[i]});
  return result;
}

// (start, end, step)
Answer range_length(Heap& heap, Args args) {
  require(std::ranges::all_of(args, &Datum::is_number), "a range needs numbers");
  const int64_t step = args[2].integer();
  require(step != 0, "a range has step 0");
  const Item distance =
      *on_numbers(heap, "sub", std::vector{args[step > 0 ? 1 : 0], args[step > 0 ? 0 : 1]})->scalar();
  const Item size = checked_mul(step, step > 0 ? 1 : -1);
  const auto apply = [&](std::string_view name, const Item& a, const Item& b) {
    return *on_numbers(heap, name, std::vector<Datum>{a, b})->scalar();
  };
  if (size.equals(1)) return apply("sym_max", distance, whole(0));
  return apply("floordiv", apply("add", apply("sym_max", distance, whole(0)), size.integer() - 1), size);
}

// (turn, start, step)
Answer derive_index(Heap& heap, Args args) {
  require(std::ranges::all_of(args, &Datum::is_number), "a range needs numbers");
  return on_numbers(heap, "add",
                    std::vector{*on_numbers(heap, "mul", std::vector{args[0], args[2]}), args[1]});
}

// Truth

Answer truth(Heap& heap, Args args) { return truth_of(heap, args[0]); }

Answer negation(Heap& heap, Args args) {
  const Item flag = truth_of(heap, args[0]);
  return flag.symbol() == nullptr ? Item(flag.integer() == 0)
                                  : Item(aten::Symbol{aten::operator~(flag.symbol()->value)});
}

template <bool Wanted>
Answer identical(Heap&, Args args) {
  return Item(args[0].is(args[1]) == Wanted);
}

template <bool Wanted>
Answer equal(Heap& heap, Args args) {
  if (args[0].tensor() != nullptr || args[1].tensor() != nullptr) return {};
  const auto is_from_data = [&](const Datum& each) {
    return each.scalar()->symbol() != nullptr || (heap.graph.inline_bodies && each.varies());
  };
  if (std::ranges::all_of(args, &Datum::is_number) && std::ranges::any_of(args, is_from_data)) {
    const Datum same = *on_numbers(heap, "eq", args);
    return Wanted ? same : negation(heap, {&same, 1});
  }
  return Item(heap.equal(args[0], args[1]) == Wanted);
}

// `any` looks for a true item, and `all` for a false one.
template <bool Sought>
Answer search(Heap& heap, Args args) {
  if (args[0].collection() == nullptr) return {};
  heap.spend(args[0].collection()->items.size());
  const auto is_sought = [&](const Datum& each) { return is_true(heap, each) == Sought; };
  return Item(std::ranges::any_of(args[0].collection()->items, is_sought) == Sought);
}

template <bool Flag>
Answer always(Heap&, Args) {
  return Item(Flag);
}

Answer nothing(Heap&, Args) { return Datum(); }
Answer first(Heap&, Args args) { return args[0]; }
Answer cpu(Heap& heap, Args) { return heap.text("cpu"); }

// Tensors

Answer size(Heap& heap, Args args) {
  const Dims& shape = args[0].as_tensor().read().dims();
  std::vector<Datum> dims;
  for (const Dim dim : shape) dims.emplace_back(Item(dim));
  Collection* list = heap.collection(Kind::list, std::move(dims));
  return args.size() > 1 ? list->at(args[1].integer()) : list;
}

Answer rank(Heap&, Args args) { return Item(int64_t{args[0].as_tensor().read().rank()}); }
Answer elements(Heap&, Args args) { return Item(args[0].as_tensor().read().elements()); }
Answer is_quantized(Heap&, Args args) { return Item(args[0].as_tensor().codes.has_value()); }

Answer holds_floats(Heap&, Args args) {
  Tensor& tensor = args[0].as_tensor();
  return Item(!tensor.codes && !tensor.imaginary && is_float(tensor.read().dtype()));
}

Answer is_complex(Heap&, Args args) { return Item(bool{args[0].as_tensor().imaginary}); }

Answer dtype(Heap&, Args args) {
  constexpr int64_t first_quantized = 12;
  constexpr int64_t last = 29;
  Tensor& tensor = args[0].as_tensor();
  const DType wanted = tensor.codes ? tensor.codes->dtype : tensor.read().dtype();
  if (tensor.imaginary) return Item(wanted == DType::float64 ? complex128_type : complex64_type);
  int64_t number = tensor.codes ? first_quantized : 0;
  while (number < last && aten::dtype_of_scalar_type(number) != wanted) ++number;
  return Item(number);
}

template <bool Scale>
Answer quant_of(Heap&, Args args) {
  const std::optional<TensorType>& codes = args[0].as_tensor().codes;
  require(codes.has_value(), "the tensor is not quantized with one scale");
  return Scale ? Item(double{codes->quant.scale}) : Item(int64_t{codes->quant.zero_point});
}

Answer number_to_tensor(Heap& heap, Args args) {
  const Item number = number_in(heap, args[0]);
  return heap.tensor(number.as_tensor(heap.graph, number.dtype()));
}

// Strings

// Adds the open sizes that it shows to `shown`.
std::string text_of(Heap& heap, const Datum& datum, std::vector<Dim>& shown, bool outermost = true) {
  heap.spend(1 + (datum.text() == nullptr ? 0 : datum.text()->size() / 32));
  if (datum.text() != nullptr) return heap.settled(datum);
  if (datum.is_none()) return "None";
  if (datum.is_number() && datum.scalar()->symbol() == nullptr) {
    if (datum.scalar()->dtype() == DType::boolean) return datum.integer() != 0 ? "True" : "False";
    if (is_float(datum.scalar()->dtype())) return fmt::format("{}", datum.scalar()->real());
    return fmt::format("{}", shown.emplace_back(datum.scalar()->size()));
  }
  if (datum.collection() == nullptr || !outermost) return "...";
  std::string items;
  for (const Datum& each : datum.collection()->items)
    items += (items.empty() ? "" : ", ") + text_of(heap, each, shown, false);
  return "[" + items + "]";
}

// For an error, after which no guard matters.
std::string message_for(Heap& heap, const Datum& datum) {
  std::vector<Dim> shown;
  return printable(text_of(heap, datum, shown));
}

Answer to_text(Heap& heap, Args args) {
  std::vector<Dim> shown;
  std::string text = text_of(heap, args[0], shown);
  return heap.text(std::move(text), std::move(shown));
}

Answer format(Heap& heap, Args args) {
  std::string_view rest = heap.settled(args[0]);
  std::string text;
  std::vector<Dim> shown;
  for (const Datum& each : args.subspan(1)) {
    const size_t place = rest.find("{}");
    if (place == std::string_view::npos) break;
    text.append(rest.substr(0, place)).append(text_of(heap, each, shown));
    rest.remove_prefix(place + 2);
  }
  return heap.text(text.append(rest), std::move(shown));
}

Answer raise(Heap& heap, Args args) {
  fail(Code::invalid_input, "the model's code raises an error: {}", message_for(heap, args[0]));
}

// Lists and dicts

Answer length(Heap& heap, Args args) {
  if (args[0].tensor() != nullptr) return size(heap, std::vector<Datum>{args[0], Item(int64_t{0})});
  return count(args[0].text() != nullptr ? heap.settled(args[0]).size()
                                         : args[0].as_collection().items.size());
}

Collection& list_in(const Datum& datum) {
  require(datum.as_collection().kind == Kind::list, "a value is not a list");
  return *datum.collection();
}

Answer copy(Heap& heap, Args args) {
  const Collection& source = args[0].as_collection();
  Collection* made = heap.collection(source.kind, source.items);
  made->keys = source.keys;
  return made;
}

Answer insert_at(Heap& heap, const Datum& list, int64_t position, const std::vector<Datum>& more) {
  std::vector<Datum>& items = list_in(list).items;
  const int64_t size = std::ssize(items);
  position = std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
  heap.spend(more.size() + static_cast<size_t>(size - position));
  items.insert(items.begin() + position, more.begin(), more.end());
  return list;
}

Answer append(Heap& heap, Args args) { return insert_at(heap, args[0], INT64_MAX, {args[1]}); }
Answer insert(Heap& heap, Args args) { return insert_at(heap, args[0], args[1].integer(), {args[2]}); }

// Returns whether what is added to it is not known.
bool spreads_doubt(Args args) { return args[0].as_collection().uncertain |= args[1].is_unknown(); }

Answer update(Heap& heap, Args args) {
  if (spreads_doubt(args)) return Datum();
  const Collection more = args[1].as_collection();
  for (size_t i = 0; i < more.keys.size(); ++i)
    heap.set_item(*args[0].collection(), more.keys[i], more.items[i]);
  return Datum();
}

Answer clear(Heap&, Args args) {
  args[0].as_collection().items.clear();
  args[0].collection()->keys.clear();
  return Datum();
}

Answer extend(Heap& heap, Args args) {
  if (args[0].collection() == nullptr) return {};
  if (spreads_doubt(args)) return args[0];
  return insert_at(heap, args[0], INT64_MAX, std::vector(args[1].as_collection().items));
}

Answer add(Heap& heap, Args args) {
  if (args[0].text() != nullptr) return heap.text(heap.settled(args[0]) + heap.settled(args[1]));
  if (args[0].collection() == nullptr) return on_numbers(heap, "add", args);
  return extend(heap, std::vector{*copy(heap, args), args[1]});
}

Answer multiply(Heap& heap, Args args) {
  const size_t list = args[0].collection() != nullptr ? 0 : 1;
  if (args[list].collection() == nullptr) return on_numbers(heap, "mul", args);
  Datum result = heap.collection(Kind::list);
  for (int64_t left = args[1 - list].integer(); left > 0; --left) {
    heap.spend(1);
    extend(heap, std::vector{result, args[list]});
  }
  return result;
}

Answer pop(Heap& heap, Args args) {
  Collection& from = args[0].as_collection();
  heap.spend(from.items.size());
  int64_t position = args.size() > 1 && from.kind != Kind::dict ? args[1].integer() : -1;
  if (from.kind == Kind::dict) position = static_cast<int64_t>(heap.position_of(args.back(), from.keys));
  Datum taken = from.at(position);
  position = &from.at(position) - from.items.data();
  from.items.erase(from.items.begin() + position);
  if (!from.keys.empty()) from.keys.erase(from.keys.begin() + position);
  return taken;
}

Answer reverse(Heap& heap, Args args) {
  heap.spend(list_in(args[0]).items.size());
  std::ranges::reverse(list_in(args[0]).items);
  return Datum();
}

Answer set_item(Heap& heap, Args args) {
  if (args[0].as_collection().kind == Kind::dict) {
    heap.set_item(*args[0].collection(), args[1], args[2]);
  } else {
    list_in(args[0]).at(args[1].integer()) = args[2];
  }
  return args[0];
}

Answer get_item(Heap& heap, Args args) {
  return args[0].tensor() != nullptr ? Answer() : subscript(heap, args[0], args[1]);
}

Answer get(Heap& heap, Args args) {
  const Collection& dict = args[0].as_collection();
  const size_t position = heap.position_of(args[1], dict.keys);
  return position < dict.keys.size() ? dict.items[position] : args.size() > 2 ? args[2] : Datum();
}

// (list, start, end, step)
Answer slice(Heap& heap, Args args) {
  if (args[0].collection() == nullptr) return {};
  const std::vector<Datum>& items = args[0].collection()->items;
  const int64_t size = std::ssize(items);
  const auto given = [&](size_t index) { return index < args.size() && !args[index].is_none(); };
  const int64_t step = given(3) ? std::clamp(args[3].integer(), -max_elements, max_elements) : 1;
  require(step != 0, "a slice has step 0");
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto bound = [&](size_t index, bool at_lowest) {
    if (!given(index)) return at_lowest ? lowest : lowest + size;
    const int64_t at = args[index].integer();
    return std::clamp(at < 0 ? at + size : at, lowest, lowest + size);
  };
  std::vector<Datum> picked;
  for (int64_t at = bound(1, step > 0), end = bound(2, step < 0); step > 0 ? at < end : at > end; at += step)
    picked.push_back(items[static_cast<size_t>(at)]);
  return heap.collection(Kind::list, std::move(picked));
}

Answer contains(Heap& heap, Args args) {
  const Collection& whole = args[0].as_collection();
  const std::vector<Datum>& members = whole.kind == Kind::dict ? whole.keys : whole.items;
  return Item(heap.position_of(args[1], members) < members.size());
}

Answer keys(Heap& heap, Args args) { return heap.collection(Kind::list, args[0].as_collection().keys); }
Answer values(Heap& heap, Args args) { return heap.collection(Kind::list, args[0].as_collection().items); }
Answer new_dict(Heap& heap, Args args) {
  if (!args.empty() && args[0].as_collection().kind == Kind::dict) return copy(heap, args);
  Collection* dict = heap.collection(Kind::dict);
  for (const Datum& pair : args.empty() ? std::vector<Datum>() : args[0].collection()->items)
    heap.set_item(*dict, pair.as_collection().at(0), pair.as_collection().at(1));
  return dict;
}

Answer pairs(Heap& heap, Args args) {
  const Collection& dict = args[0].as_collection();
  std::vector<Datum> list;
  for (size_t i = 0; i < dict.keys.size(); ++i)
    list.emplace_back(heap.collection(Kind::tuple, {dict.keys[i], dict.items[i]}));
  return heap.collection(Kind::list, std::move(list));
}

constexpr auto any_values = Builtin::Takes::anything;
constexpr auto changes = Builtin::Takes::changes;

constexpr Builtin builtins[] = {
    {"int aten::Int aten::IntImplicit", convert<"sym_int">},
    {"float aten::Float aten::FloatImplicit", convert<"sym_float">},
    {"aten::item aten::ScalarImplicit", item},
    {"aten::add", add, 2},
    {"aten::sub", arithmetic<"sub">, 2},
    {"aten::mul", multiply, 2},
    {"aten::div", arithmetic<"truediv">, 2},
    {"aten::floordiv", arithmetic<"floordiv">, 2},
    {"aten::remainder", arithmetic<"mod">, 2},
    {"aten::neg", arithmetic<"neg">},
    {"aten::ceil", arithmetic<"ceil">},
    {"aten::lt", arithmetic<"lt">, 2},
    {"aten::le", arithmetic<"le">, 2},
    {"aten::gt", arithmetic<"gt">, 2},
    {"aten::ge", arithmetic<"ge">, 2},
    {"prim::min", fold<"sym_min">},
    {"prim::max", fold<"sym_max">},
    {"aten::sum", fold<"add">},
    {"aten::floor", like_tensors<"aten::floor.out", DType::boolean, DType::int64>},
    {"aten::round", of_reals<"aten::round.out">},
    {"aten::sqrt", of_reals<"aten::sqrt.out">},
    {"aten::exp", of_reals<"aten::exp.out">},
    {"aten::log", of_reals<"aten::log.out">},
    {"aten::pow", of_reals<"aten::pow.Scalar_out">, 2},
    {"prim::abs", keeping_type<"aten::abs.out">},
    {"aten::__and__", keeping_type<"aten::bitwise_and.Tensor_out">, 2},
    {"aten::__or__", keeping_type<"aten::bitwise_or.Tensor_out">, 2},
    {"aten::__range_length", range_length, 3},
    {"aten::__derive_index", derive_index, 3},

    {"bool aten::Bool aten::is_nonzero", truth},
    {"aten::__not__", negation},
    {"aten::__is__", identical<true>, 2, any_values},
    {"aten::__isnot__", identical<false>, 2, any_values},
    {"aten::eq", equal<true>, 2},
    {"aten::ne", equal<false>, 2},
    {"aten::any", search<true>},
    {"aten::all", search<false>},

    {"aten::size prim::shape", size},
    {"aten::dim", rank},
    {"aten::numel", elements},
    {"prim::dtype", dtype},
    {"prim::is_quantized", is_quantized},
    {"aten::is_floating_point", holds_floats},
    {"aten::is_complex", is_complex},
    {"aten::q_scale", quant_of<true>},
    {"aten::q_zero_point", quant_of<false>},
    {"prim::NumToTensor", number_to_tensor},
    {"prim::data prim::unchecked_unwrap_optional aten::_unwrap_optional", first, 1, any_values},
    // Inference on a CPU, with dense tensors.
    {"aten::device prim::device prim::type", cpu, 0},
    {"prim::is_cpu", always<true>, 0},
    {"prim::is_cuda prim::is_nested prim::is_sparse prim::is_meta prim::is_mkldnn prim::requires_grad "
     "aten::is_grad_enabled aten::is_autocast_enabled aten::is_autocast_cpu_enabled",
     always<false>, 0},
    {"prim::layout print aten::warn aten::set_grad_enabled", nothing, 0},

    {"str aten::str", to_text},
    {"aten::format", format, 1, any_values},
    {"prim::RaiseException", raise, 1, any_values},

    {"len aten::len", length, 1, any_values},
    {"aten::list aten::copy aten::Size", copy, 1, any_values},
    {"aten::dict", new_dict, 0},
    {"aten::__getitem__ aten::select prim::TupleIndex", get_item, 2},
    {"aten::get", get, 2},
    {"aten::slice", slice},
    {"aten::__contains__", contains, 2},
    {"aten::keys", keys, 1, any_values},
    {"aten::values", values, 1, any_values},
    {"aten::items", pairs, 1, any_values},
    {"aten::append", append, 2, changes},
    {"aten::extend aten::add_", extend, 2, changes},
    {"aten::update", update, 2, changes},
    {"aten::clear", clear, 1, changes},
    {"aten::insert", insert, 3, changes},
    {"aten::pop", pop, 1, changes},
    {"aten::reverse", reverse, 1, changes},
    {"aten::_set_item", set_item, 3, changes},
};

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  static const auto index = [] {
    std::map<std::string_view, const Builtin*> by_name;
    for (const Builtin& builtin : builtins) {
      for (const std::string_view word : words_of(builtin.names)) by_name[word] = &builtin;
    }
    return by_name;
  }();
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second;
}

std::vector<std::string_view> builtin_names() {
  std::vector<std::string_view> names;
  for (const Builtin& builtin : builtins)
    std::ranges::copy(words_of(builtin.names), std::back_inserter(names));
  return names;
}

Datum subscript(Heap& heap, const Datum& container, const Datum& key) {
  Collection& whole = container.as_collection();
  if (whole.kind != Kind::dict) return whole.at(key.integer());
  const size_t position = heap.position_of(key, whole.keys);
  require(position < whole.keys.size(), "a dict has no key {}", message_for(heap, key));
  return whole.items[position];
}

// Reading the outcome alone makes one plan serve every value that leads to it.
bool is_true(Heap& heap, const Datum& datum) { return truth_of(heap, datum).integer() != 0; }

Item truth_of(Heap& heap, const Datum& datum) {
  const Item number = number_in(heap, datum);
  if (number.symbol() == nullptr) return number.is_open() ? number.size() != 0 : number.real() != 0;
  return aten::number_of(number.as_tensor(heap.graph, DType::boolean));
}

}  // namespace sprat::torchscript

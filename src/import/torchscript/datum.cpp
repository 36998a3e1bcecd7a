#include "import/torchscript/datum.h"

#include "base/failure.h"

namespace sprat::torchscript {
namespace {

constexpr size_t steps_per_allocation = 4;
constexpr int deepest_nesting = 16;

void check_nesting(int depth) {
  if (depth > deepest_nesting)
    fail(Code::limit_exceeded, "lists nest deeper than {} levels", deepest_nesting);
}

template <class T>
T& needed(T* pointer, const char* kind) {
  require(pointer != nullptr, "a value is not {}", kind);
  return *pointer;
}

}  // namespace

Datum Datum::unset() {
  static const std::string name = "uninitialized";
  return Global{&name};
}

Datum Datum::as_known() const {
  if (!is_number()) return *this;
  const Item& number = *scalar();
  if (number.symbol() == nullptr ? !number.is_open() : !number.symbol()->value->observation) return *this;
  return number.dtype() == DType::int64 ? Item(number.size().settled()) : number.resolved();
}

bool Datum::is_unknown() const {
  return unknown() != nullptr || (collection() != nullptr && collection()->uncertain);
}

bool Datum::is(const Datum& other) const {
  if (held_.index() != other.held_.index() || unknown() != nullptr) return false;
  if (text() != nullptr) return *text() == *other.text();
  if (global() != nullptr) return *global()->name == *other.global()->name;
  if (scalar() == nullptr)
    return tensor() == other.tensor() && collection() == other.collection() && object() == other.object();
  if (is_none() || other.is_none()) return is_none() && other.is_none();
  const bool reals = is_float(scalar()->dtype()) || is_float(other.scalar()->dtype());
  return reals ? scalar()->real() == other.scalar()->real() : scalar()->size() == other.scalar()->size();
}

int64_t Datum::integer() const { return needed(scalar(), "a number").integer(); }
const std::string& Datum::as_text() const { return needed(text(), "a string"); }
Tensor& Datum::as_tensor() const { return needed(tensor(), "a tensor"); }
Collection& Datum::as_collection() const { return needed(collection(), "a list, a tuple or a dict"); }

Datum& Collection::at(int64_t position) {
  const int64_t size = std::ssize(items);
  require(position >= -size && position < size, "a list of {} has no item {}", size, position);
  return items[static_cast<size_t>(position < 0 ? position + size : position)];
}

const std::string* Heap::text(std::string text) {
  spend(1 + text.size() / 32);
  return &texts_.emplace_back(std::move(text));
}

const std::string* Heap::text(std::string text, std::vector<Dim> shown) {
  const std::string* made = this->text(std::move(text));
  if (!shown.empty()) shown_sizes_[made] = std::move(shown);
  return made;
}

const std::string& Heap::settled(const Datum& text) {
  if (const auto found = shown_sizes_.find(text.text()); found != shown_sizes_.end()) {
    for (const Dim size : found->second) size.pinned();
  }
  return text.as_text();
}

Tensor* Heap::tensor(Value value) {
  spend(steps_per_allocation);
  return &tensors_.emplace_back(value);
}

Object* Heap::object(const std::string* type) {
  spend(steps_per_allocation);
  return &objects_.emplace_back(Object{type});
}

Collection* Heap::collection(Collection::Kind kind, std::vector<Datum> items) {
  spend(steps_per_allocation + items.size());
  return &collections_.emplace_back(Collection{kind, std::move(items)});
}

bool Heap::equal(const Datum& a, const Datum& b, int depth) {
  spend(1 + (a.text() == nullptr ? 0 : a.text()->size() / 256));
  check_nesting(depth);
  if (a.text() != nullptr && b.text() != nullptr) return settled(a) == settled(b);
  if (a.collection() == nullptr || b.collection() == nullptr) return a.is(b);
  const auto same = [&](const Datum& left, const Datum& right) { return equal(left, right, depth + 1); };
  return std::ranges::equal(a.collection()->items, b.collection()->items, same) &&
         std::ranges::equal(a.collection()->keys, b.collection()->keys, same);
}

size_t Heap::position_of(const Datum& key, const std::vector<Datum>& keys) {
  size_t position = 0;
  while (position < keys.size() && !equal(keys[position], key)) ++position;
  return position;
}

void Heap::set_item(Collection& dict, const Datum& key, const Datum& value) {
  require(dict.kind == Collection::Kind::dict, "a value is not a dict");
  const size_t position = position_of(key, dict.keys);
  if (position == dict.keys.size()) {
    dict.keys.push_back(key);
    dict.items.emplace_back();
  }
  dict.items[position] = value;
}

Item Heap::item_of(const Datum& datum, int depth) {
  spend(1 + (datum.text() == nullptr ? 0 : datum.text()->size() / 32));
  check_nesting(depth);
  if (datum.scalar() != nullptr) return *datum.scalar();
  if (datum.text() != nullptr) return settled(datum);
  if (datum.is_unset()) return {};
  if (Tensor* tensor = datum.tensor()) {
    if (tensor->imaginary) fail(Code::unsupported, "it is not supported on complex tensors");
    return tensor->read();
  }
  if (datum.object() != nullptr && datum.object()->state) return item_of(*datum.object()->state, depth + 1);
  Item::List items;
  for (const Datum& each : datum.as_collection().items) items.push_back(item_of(each, depth + 1));
  return items;
}

Value Heap::value_of(const Datum& datum) {
  const Item item = item_of(datum);
  return item.as_tensor(graph, item.dtype());
}

}  // namespace sprat::torchscript

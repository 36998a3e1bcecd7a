#include "import/torchscript/state.h"

#include <algorithm>
#include <bit>

#include "import/aten/compose.h"
#include "ops/sizes.h"

namespace sprat::torchscript {
namespace {

// A header is the tag; a number, a dtype or a count of items; a layout; a rank; and the dimensions.
enum class Tag : int64_t {
  as_in_file,
  none,
  flag,
  integer,
  number,
  tensor,
  shared_tensor,
  list,
  tuple,
  setting
};
constexpr int64_t header_size = 4 + Shape::max_rank;
constexpr int deepest_state = 4;

std::string key_of(const Place& place) {
  return place.module->empty() ? place.name : *place.module + "." + place.name;
}

[[noreturn]] void refuse(const std::string& key) {
  fail(Code::unsupported,
       "it keeps '{}' from one call to the next, and that holds quantized tensors, tensors in a dict or an "
       "object, or "
       "settings that never stop changing. Pass the state in and out instead",
       printable(key));
}

bool is_same(const Skeleton& a, const Skeleton& b) {
  return is_same_constant(a, b) && a.container == b.container &&
         std::ranges::equal(a.parts, b.parts, is_same) && std::ranges::equal(a.keys, b.keys, is_same);
}

void fix_numbers(Skeleton& skeleton, std::span<const Datum> leaves) {
  for (Skeleton& part : skeleton.parts) fix_numbers(part, leaves);
  if (skeleton.kind != Skeleton::Kind::leaf) return;
  const Item* number = leaves[skeleton.leaf].scalar();
  if (number == nullptr) throw CannotCross();
  skeleton = {Skeleton::Kind::fixed,
              number->dtype() == DType::int64 ? Item(number->integer()) : number->resolved()};
}

}  // namespace

std::optional<size_t> KeptSettings::position_of(const Skeleton& setting) {
  constexpr size_t most_settings = 4096;
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(all_, [&](const Skeleton& known) { return is_same(known, setting); });
  if (found != all_.end()) return found - all_.begin();
  if (all_.size() == most_settings) return {};
  all_.push_back(setting);
  return all_.size() - 1;
}

Skeleton KeptSettings::at(size_t position) {
  const std::scoped_lock lock(mutex_);
  return all_.at(position);
}

ModuleState::ModuleState(Interpreter& interpreter, const std::set<Place>& places, KeptSettings& settings)
    : interpreter_(interpreter), settings_(settings), heap_(interpreter.heap), graph_(heap_.graph) {
  Frame none;
  for (const Place& place : places) {
    graph_.begin_layer(key_of(place));
    const Datum in_file = interpreter.read(place, none);
    // A file that is written has no state, and is refused only if a call would change it.
    interpreter.write(place, none,
                      graph_.inline_bodies ? copy_of(in_file, 0) : load(key_of(place), in_file, 0));
    loaded_[place] = contents_of(place);
  }
}

State& ModuleState::state(const std::string& key, const TensorType& type) {
  const auto found = std::ranges::find(graph_.states, key, &State::key);
  if (found != graph_.states.end()) return *found;
  graph_.state(key, type);
  return graph_.states.back();
}

State& ModuleState::buffer_for(const std::string& key, const OpenType& type) {
  const Dim elements = type.shape.elements();
  const auto capacity = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(elements.hint())));
  // These are guards.
  require(elements <= capacity && elements > capacity / 2, "state '{}' has no room", printable(key));
  return state(fmt::format("{} as {} of {}", key, capacity, type.dtype), {type.dtype, {capacity}});
}

// One that the call may change.
Datum ModuleState::copy_of(const Datum& in_file, int depth) {
  if (Tensor* tensor = in_file.tensor()) return Traits::of(heap_, tensor).with_value(heap_, tensor->read());
  const Collection* whole = in_file.collection();
  if (whole == nullptr || depth == deepest_state) return in_file;
  Collection* copy = heap_.collection(whole->kind);
  copy->keys = whole->keys;
  for (const Datum& item : whole->items) copy->items.push_back(copy_of(item, depth + 1));
  return copy;
}

Datum ModuleState::load(const std::string& key, const Datum& in_file, int depth) {
  const std::vector<Dim> header = ops::read_sizes(state(key, {DType::int64, {header_size}}).before);
  const auto tag = static_cast<Tag>(header[0].pinned());
  if (tag == Tag::as_in_file) return copy_of(in_file, depth);
  if (tag == Tag::none) return {};
  if (tag == Tag::flag) return Item(header[1] != 0);
  if (tag == Tag::integer) return Item(header[1]);
  if (tag == Tag::setting) {
    const auto module_at = [this](const std::string& path) { return &interpreter_.module_at(path); };
    return Unpacker{heap_, module_at}.unpack(settings_.at(header[1].pinned()));
  }
  if (tag == Tag::list || tag == Tag::tuple) {
    Collection* whole = heap_.collection(tag == Tag::list ? Collection::Kind::list : Collection::Kind::tuple);
    for (int64_t i = 0; i < header[1].pinned(); ++i)
      whole->items.push_back(load(fmt::format("{}[{}]", key, i), {}, depth + 1));
    return whole;
  }
  OpenType type(static_cast<DType>(header[1].pinned()),
                Dims(std::span(header).subspan(4, header[3].pinned())));
  // A shape that has stayed so far is likely to, and the guard fixes it.
  if (in_file.tensor() != nullptr && type.shape == in_file.tensor()->read().dims())
    type.shape = type.shape.pinned();
  const Dim elements = type.shape.elements();
  const Value value =
      elements == 0 ? ops::full(graph_, type, 0)
                    : ops::reshape(ops::slice_axis(buffer_for(key, type).before, 0, 0, elements), type.shape);
  if (tag == Tag::number) return Item(aten::Symbol{value});
  Tensor* tensor = heap_.tensor(value);
  tensor->layout = static_cast<Tensor::Layout>(header[2].pinned());
  // What it shares its memory with is not kept, and would miss a write.
  tensor->stored = tag == Tag::shared_tensor;
  return tensor;
}

void ModuleState::note(const Datum& value, std::vector<Datum>& parts, int depth) {
  heap_.spend(1);
  // A list that is made anew of the same items is no change.
  const Collection* whole = depth < deepest_state ? value.collection() : nullptr;
  parts.push_back(whole != nullptr ? Item(int64_t{std::ssize(whole->items)}) : value);
  if (const Object* object = value.object(); object != nullptr && !object->stored && depth < deepest_state) {
    for (const auto& [name, attribute] : object->attributes) note(attribute.value, parts, depth + 1);
  }
  if (whole == nullptr) return;
  for (const std::vector<Datum>* list : {&whole->items, &whole->keys}) {
    for (const Datum& item : *list) note(item, parts, depth + 1);
  }
}

ModuleState::Loaded ModuleState::contents_of(const Place& place) {
  Loaded loaded;
  note(interpreter_.read(place, {}), loaded.parts, 0);
  for (const Datum& part : loaded.parts) {
    if (part.tensor() != nullptr) loaded.contents.push_back(part.tensor()->read());
  }
  return loaded;
}

void ModuleState::store() {
  std::map<Place, Loaded> now;
  for (const auto& [place, before] : loaded_) {
    for (const Datum& part : (now[place] = contents_of(place)).parts) {
      if (part.tensor() != nullptr) tensors_.push_back(part.tensor());
    }
  }
  heap_.spend(tensors_.size() * tensors_.size() / 16);
  const auto is_shared = [&](const Datum& part) {
    return part.tensor() != nullptr && shares_with_another(*part.tensor());
  };
  for (const auto& [place, after] : now) {
    const Loaded& before = loaded_.at(place);
    if (before.contents == after.contents && std::ranges::equal(before.parts, after.parts, is_identical) &&
        std::ranges::none_of(after.parts, is_shared))
      continue;
    graph_.begin_layer(key_of(place));
    store(key_of(place), interpreter_.read(place, {}), 0);
  }
}

size_t ModuleState::keep_setting(const std::string& key, const Datum& value) {
  try {
    Packer packer(heap_);
    Skeleton setting = packer.pack(value);
    fix_numbers(setting, packer.leaves);
    if (const std::optional<size_t> position = settings_.position_of(setting)) return *position;
  } catch (const CannotCross&) {
    refuse(key);
  }
  refuse(key);
}

bool ModuleState::shares_with_another(const Tensor& tensor) const {
  return std::ranges::count_if(tensors_, [&](const Tensor* other) { return other->may_share(tensor); }) > 1;
}

void ModuleState::store(const std::string& key, const Datum& value, int depth) {
  std::vector<Dim> header(header_size);
  Tag tag = Tag::none;
  const Collection* whole = value.collection();
  if (whole != nullptr && whole->keys.empty() && whole->kind != Collection::Kind::dict &&
      depth < deepest_state) {
    tag = whole->kind == Collection::Kind::list ? Tag::list : Tag::tuple;
    header[1] = std::ssize(whole->items);
    for (size_t i = 0; i < whole->items.size(); ++i)
      store(fmt::format("{}[{}]", key, i), whole->items[i], depth + 1);
  } else if (value.is_number() && value.scalar()->symbol() == nullptr && !is_float(value.scalar()->dtype())) {
    tag = value.scalar()->dtype() == DType::boolean ? Tag::flag : Tag::integer;
    header[1] = value.scalar()->size();
  } else if (value.scalar() == nullptr && value.tensor() == nullptr) {
    tag = Tag::setting;
    header[1] = static_cast<int64_t>(keep_setting(key, value));
  } else if (!value.is_none()) {
    const Tensor* tensor = value.tensor();
    if (tensor != nullptr && tensor->codes) refuse(key);
    tag = tensor == nullptr                                        ? Tag::number
          : tensor->is_read_only() || shares_with_another(*tensor) ? Tag::shared_tensor
                                                                   : Tag::tensor;
    const Value contents = heap_.value_of(value);
    header[1] = static_cast<int64_t>(contents.dtype());
    header[2] = tensor != nullptr ? static_cast<int64_t>(tensor->layout) : 0;
    header[3] = contents.rank();
    std::ranges::copy(contents.dims(), header.begin() + 4);
    if (!contents.is_empty()) {
      State& buffer = buffer_for(key, contents.open_type());
      buffer.after =
          ops::pad(aten::flattened(contents), {0}, {buffer.before.elements() - contents.elements()});
    }
  }
  header[0] = static_cast<int64_t>(tag);
  const Value written = ops::sizes(graph_, {header_size}, header);
  state(key, {DType::int64, {header_size}}).after = written;
}

}  // namespace sprat::torchscript

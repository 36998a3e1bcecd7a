// Hands a call's arguments to its lowering, and makes Tensors of the results.
#include "import/torchscript/operators.h"

#include "import/torchscript/complex.h"

namespace sprat::torchscript {
namespace {

using Layout = Tensor::Layout;
using Index = std::map<std::string, const Entry*, std::less<>>;

const Index& index() {
  static const Index by_name = [] {
    Index made;
    for (const auto family : {layer_entries(), sequence_entries(), image_entries(), math_entries(),
                              shape_entries(), quantized_entries(), signal_entries(), vision_entries()}) {
      for (const Entry& known : family) {
        for (const std::string_view name : words_of(known.names))
          made[fmt::format("{}{}", name.find(':') == std::string_view::npos ? "aten::" : "", name)] = &known;
      }
    }
    return made;
  }();
  return by_name;
}

std::string_view plain_name(std::string_view name) {
  return name.substr(0, name.size() - (is_in_place(name) ? 1 : 0));
}

const Entry* find(std::string_view name) {
  const auto found = index().find(plain_name(name));
  return found == index().end() ? nullptr : found->second;
}

Item lower(Item (*lowering)(Arguments&), Graph& graph, const Item::List& items, std::optional<DType> dtype) {
  Arguments args(graph, items.size(), [&](size_t i) { return items[i]; });
  args.result_dtype = dtype;
  return lowering(args);
}

// The usual operators of a network whose result is channels-last if their first argument is.
bool keeps_channels_last(std::string_view name) {
  static const std::vector<std::string_view> names = words_of(
      "_convolution convolution conv2d conv3d conv_transpose2d batch_norm group_norm max_pool2d avg_pool2d "
      "adaptive_avg_pool2d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d "
      "upsample_bilinear2d relu relu6 leaky_relu hardtanh hardswish silu gelu sigmoid tanh clamp add sub mul "
      "div clone to");
  return std::ranges::count(names, name.substr(name.rfind(':') + 1)) != 0;
}

bool is_view(Yields result) { return result == Yields::view || result == Yields::part; }

// Whether `contiguous` surely copies a tensor that does not have the layout it wants.
bool is_copied(Layout layout, Layout wanted) {
  return layout == Layout::row_major || layout == Layout::channels_last ||
         (layout == Layout::permuted && wanted == Layout::row_major);
}

// `torch.MemoryFormat`.
enum class Format : int64_t { contiguous, preserve, channels_last, channels_last_3d };

// Of a dense tensor in that format. With one channel or one pixel, the two are the same.
Layout layout_in(Format format, const Dims& shape) {
  const bool moves =
      format != Format::contiguous && shape.rank() > 2 && shape[1] > 1 && shape.product(2, shape.rank()) > 1;
  return moves ? Layout::channels_last : Layout::row_major;
}

// Of a view that `value` shows to be made from a row-major `base`.
Layout layout_of_view(Value value, Value base) {
  const Value source = base.is(ops::view_op) ? base.input(0) : base;
  if (value == base || value == source || (value.is(ops::view_op) && value.input(0) == source))
    return Layout::row_major;
  if (!value.is(ops::transpose_op)) return Layout::unknown;
  if (value.input(0) != base) return Layout::permuted;
  const Shape& order = value.attrs<TransposeAttrs>().order;
  return order == Shape{0, 3, 1, 2} || order == Shape{0, 4, 1, 2, 3} ? Layout::channels_last
                                                                     : Layout::permuted;
}

class Application {
 public:
  Application(Heap& heap, std::string_view name, std::span<const Datum> args)
      : heap_(heap), name_(name), known_(*find(name)) {
    for (const Datum& each : args) {
      note_tensor(each);
      if (each.collection() != nullptr) {
        for (const Datum& item : each.collection()->items) note_tensor(item);
        if (list_ == nullptr) list_ = each.collection();
      }
      items_.push_back(heap.item_of(each));
    }
    if (!args.empty()) self_ = args[0].tensor();
    // `to` may have its format last, after the flags `non_blocking` and `copy`.
    if (name == "aten::to" && items_.size() > 4 && items_.back().is_number() &&
        items_.back().dtype() == DType::int64)
      format_ = static_cast<Format>(items_.back().integer());
    if (!codes_ || (known_.result != Yields::quantized && name != "aten::int_repr")) return;
    // The lowering finds the operand's dtype, and where it needs them its codes, under a dequantize.
    dtype_ = codes_->dtype;
    if (self_ != nullptr && !self_->read().is(ops::dequantize_op))
      items_[0] = rounded_to(*codes_, self_->read());
  }

  void add_keyword(std::string_view keyword, const Datum& value) {
    const std::vector<std::string_view> parameters = words_of(known_.keywords);
    const auto position = static_cast<size_t>(std::ranges::find(parameters, keyword) - parameters.begin());
    constexpr std::string_view placements[] = {"layout",       "device",        "pin_memory",
                                               "non_blocking", "requires_grad", "implicit"};
    if (position < parameters.size()) {
      items_.resize(std::max(items_.size(), position + 1));
      items_[position] = heap_.item_of(value);
    } else if (value.is_none() || std::ranges::count(placements, keyword) != 0) {
      return;
    } else if (keyword == "dtype") {
      dtype_ = aten::checked_dtype(value.integer());
    } else if (keyword == "memory_format") {
      format_ = static_cast<Format>(value.integer());
    } else {
      fail(Code::unsupported, "the argument '{}' is not supported", printable(keyword));
    }
  }

  // What PyTorch's own upgraders do for files of these versions.
  void keep_old_meaning(int version) {
    if (version <= 4 && name_ == "aten::full" && !dtype_) dtype_ = DType::float32;
    if (version <= 3 && plain_name(name_) == "aten::div" && items_.size() == 2 &&
        !is_float(aten::result_type(items_)))
      items_.emplace_back(std::string("trunc"));
  }

  Datum run() {
    Arguments args(heap_.graph, items_.size(), [&](size_t i) { return items_[i]; });
    args.result_dtype = dtype_;
    args.first_is_quantized = codes_.has_value();
    const Layout layout = self_ != nullptr ? self_->layout : Layout::unknown;
    args.first_is_channels_last = layout == Layout::channels_last;
    args.first_has_known_layout = layout != Layout::unknown && layout != Layout::permuted;
    const Item result = known_.lower(args);
    if (!is_in_place(name_)) return datum_of(result, {});
    require(self_ != nullptr, "it has no tensor to write to");
    const Value before = self_->read();
    const Value after = ops::cast(result.tensor(), before.dtype());
    if (after == before) return self_;
    if (after.dims() != before.dims() || is_view(known_.result))
      fail(Code::unsupported, "changing a tensor's shape in place is not supported");
    if (self_->codes) self_->codes = codes_of_result(plain_name(name_), *self_->codes);
    self_->write(self_->codes ? rounded_to(*self_->codes, after) : after);
    return self_;
  }

 private:
  void note_tensor(const Datum& datum) {
    const Tensor* tensor = datum.tensor();
    if (tensor == nullptr) return;
    if (!std::exchange(has_tensor_, true)) codes_ = tensor->codes;
    all_row_major_ &= tensor->layout == Layout::row_major || tensor->layout == Layout::sliced;
  }

  // `position` is the result's among several.
  Datum datum_of(const Item& result, std::optional<size_t> position) {
    if (result.is_list()) {
      Collection* list = heap_.collection(Collection::Kind::list);
      for (const Item& each : result.list()) list->items.push_back(datum_of(each, list->items.size()));
      return list;
    }
    if (!result.is_tensor()) return result;
    const bool shares =
        self_ != nullptr && known_.result != Yields::fresh && known_.result < Yields::quantized;
    if (shares) return sharing_tensor(result.tensor(), position);
    Tensor* tensor = fresh_tensor(result.tensor());
    if (known_.result == Yields::of_list && list_ != nullptr && (position || list_->items.size() == 1))
      tensor->perhaps_share(list_->items.at(position.value_or(0)).as_tensor());
    tensor->may_overlap = known_.result == Yields::of_list && position.has_value();
    return tensor;
  }

  // Results take after their operands.
  Layout fresh_layout(const Dims& shape) const {
    if (format_ != Format::preserve) return layout_in(format_, shape);
    if (known_.result >= Yields::strided) return Layout::unknown;
    if (all_row_major_) return Layout::row_major;
    const bool follows = self_ != nullptr && self_->layout == Layout::channels_last &&
                         self_->read().rank() == shape.rank() && keeps_channels_last(name_);
    return follows ? layout_in(Format::channels_last, shape) : Layout::unknown;
  }

  Tensor* fresh_tensor(Value value) {
    std::optional<TensorType> codes;
    if (known_.result == Yields::quantized && value.is(ops::dequantize_op)) {
      codes = TensorType{value.input(0).dtype(), {}, value.input(0).quant()};
    } else if (codes_ && known_.result != Yields::real && value.dtype() == DType::float32) {
      codes = codes_of_result(name_, *codes_);
      value = rounded_to(*codes, value);
    }
    Tensor* tensor = heap_.tensor(value);
    tensor->codes = codes;
    // Quantized kernels prefer channels-last.
    tensor->layout = codes ? Layout::unknown : fresh_layout(value.dims());
    return tensor;
  }

  Tensor* sharing_tensor(Value value, std::optional<size_t> position) {
    const Value base = self_->read();
    const Yields kind = known_.result;
    const Layout layout = self_->layout;
    // What `contiguous`, or a conversion with a format, asks for.
    const Layout wanted = layout_in(format_ == Format::preserve ? Format::contiguous : format_, base.dims());
    if (kind == Yields::converted) {
      // The flags of `to` are `non_blocking` and `copy`.
      const auto is_set = [](const Item& each) {
        return each.is_number() && each.dtype() == DType::boolean && each.equals(1);
      };
      if (value != base) return fresh_tensor(value);
      // Where the two formats are the same, `to` goes by strides that are not followed.
      const bool has_format =
          layout == wanted &&
          (base.rank() < 4 || layout_in(Format::channels_last, base.dims()) == Layout::channels_last);
      if ((format_ == Format::preserve || has_format) && std::ranges::none_of(items_, is_set)) return self_;
    }
    if (kind == Yields::contiguous && layout == wanted) return self_;

    Tensor* tensor = heap_.tensor(value);
    tensor->codes = self_->codes;
    tensor->layout = kind == Yields::contiguous ? wanted : Layout::unknown;
    if (is_view(kind) || (kind == Yields::reshaped && layout == Layout::row_major)) {
      if (layout == Layout::row_major) tensor->layout = layout_of_view(value, base);
      if (kind == Yields::part && tensor->layout != Layout::row_major && all_row_major_)
        tensor->layout = Layout::sliced;
      heap_.spend(items_.size());
      tensor->become_view(*self_, [lowering = known_.lower, items = items_, position](Value other) mutable {
        items[0] = other;
        const Item result = lower(lowering, other.graph(), items, {});
        return (position ? result.list().at(*position) : result).tensor();
      });
    } else if (kind != Yields::contiguous || !is_copied(layout, wanted)) {
      tensor->perhaps_share(*self_);
    }
    tensor->may_overlap = kind != Yields::contiguous &&
                          (self_->may_overlap || value->type.elements() > self_->read()->type.elements());
    return tensor;
  }

  Heap& heap_;
  std::string_view name_;
  const Entry& known_;
  Item::List items_;
  std::optional<DType> dtype_;
  Tensor* self_ = nullptr;
  const Collection* list_ = nullptr;  // The first among the arguments.
  std::optional<TensorType> codes_;   // Of the first tensor among the arguments.
  bool has_tensor_ = false;
  bool all_row_major_ = true;
  Format format_ = Format::preserve;
};

}  // namespace

bool is_supported(std::string_view name) { return find(name) != nullptr || is_complex_operator(name); }
bool is_in_place(std::string_view name) { return name.ends_with('_') && !name.ends_with("__"); }

bool may_give_view(std::string_view name) {
  const Entry* known = find(name);
  return is_in_place(name) ||
         (known != nullptr && known->result != Yields::fresh && known->result < Yields::quantized);
}

Value rows_of(Heap& heap, std::span<const Datum> items, const ops::Joint& joint) {
  std::vector<Value> rows;
  std::optional<DType> dtype;
  for (const Datum& item : items) {
    if (item.as_tensor().codes) fail(Code::unsupported, "a loop cannot gather quantized tensors");
    const Value own = heap.value_of(item);
    rows.push_back(item.tensor()->is_rows ? own : ops::as_rows(own, joint));
    if (!ops::has_no_rows(rows.back())) dtype = aten::promote(dtype.value_or(own.dtype()), own.dtype());
  }
  for (Value& each : rows) each = ops::cast(each, dtype.value_or(each.dtype()));
  return ops::all_rows(heap.graph, rows);
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, known] : index()) names.push_back(name);
  return names;
}

Datum apply_operator(Heap& heap, std::string_view name, std::span<const Datum> args,
                     std::span<const std::pair<std::string_view, Datum>> keywords, int version) {
  if (const std::optional<Datum> result = apply_to_complex(heap, name, args, keywords)) return *result;
  const Collection* list = args.empty() ? nullptr : args[0].collection();
  const auto is_rows = [](const Datum& item) { return item.tensor() != nullptr && item.tensor()->is_rows; };
  // Only `cat` and `stack` ever meet such a list.
  if (list != nullptr && std::ranges::any_of(list->items, is_rows)) {
    const ops::Joint joint = {name == "aten::stack", args.size() > 1 ? args[1].integer() : 0};
    Tensor* joined = heap.tensor(ops::from_rows(rows_of(heap, list->items, joint), joint));
    joined->layout = Layout::unknown;
    return joined;
  }
  Application application(heap, name, args);
  for (const auto& [keyword, value] : keywords) application.add_keyword(keyword, value);
  application.keep_old_meaning(version);
  return application.run();
}

Item delegate(std::string_view name, Arguments& args) {
  const aten::Operator* known = aten::find_operator(name);
  if (known == nullptr) fail(Code::internal, "{} has no lowering", name);
  return known->lower(args);
}

Item call(Graph& graph, std::string_view name, Item::List items, std::optional<DType> dtype) {
  Arguments args(graph, items.size(), [&](size_t i) { return items[i]; });
  args.result_dtype = dtype;
  return delegate(name, args);
}

Item compose(Graph& graph, std::string_view name, Item::List args) {
  return lower(index().at(fmt::format("aten::{}", name))->lower, graph, args, {});
}

Item list_of(const Dims& numbers) { return Item::List(numbers.begin(), numbers.end()); }

}  // namespace sprat::torchscript

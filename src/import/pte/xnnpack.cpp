// Opens a payload. xnnpack_values.cpp and xnnpack_nodes.cpp turn it into graph nodes.
#include "import/pte/xnnpack.h"

#include "import/pte/flatbuffer.h"
#include "import/pte/xnnpack_values.h"

namespace sprat::pte {
namespace {

constexpr uint32_t input_flag = 1;
constexpr uint32_t output_flag = 2;

}  // namespace

XnnpackPayload::XnnpackPayload(const Bytes& payload, const NamedData& named_data) : tables_(payload) {
  Bytes appended;
  if (payload.size() >= 8 && payload.text().substr(4, 4) == "XH00") {
    constexpr std::string_view header = "an XNNPACK payload's header";
    tables_ = payload.slice(payload.read<uint32_t>(10, header), payload.read<uint32_t>(14, header),
                            "an XNNPACK payload's graph");
    appended = payload.slice(payload.read<uint32_t>(18, header), payload.read<uint64_t>(22, header),
                             "an XNNPACK payload's constants");
  }
  tables_ = tables_.aligned(8);
  root_ = verified_root<xnn::Subgraph>(tables_);
  require(root_ != nullptr,
          "an XNNPACK payload does not verify. The file is damaged; copy or download it again");
  if (const std::string_view version = tables_.text().substr(4, 4); version != "XN00" && version != "XN01") {
    fail(Code::unsupported, "an XNNPACK payload has format '{}', and sprat reads XN00 and XN01",
         printable(version));
  }
  find_constants(appended, named_data);

  for (const xnn::ValueEntry* entry : Each(root_->values())) {
    const xnn::QuantizedValue* quantized = entry->value_as_QuantizedValue();
    const auto& plain = present<xnn::PlainValue>(
        quantized != nullptr ? quantized->plain() : entry->value_as_PlainValue(), "an XNNPACK value");
    declarations_[plain.id()] = {&plain, quantized};
    if ((plain.flags() & input_flag) != 0) inputs_[plain.argument()] = plain.id();
    if ((plain.flags() & output_flag) != 0) outputs_[plain.argument()] = plain.id();
  }
  for (const xnn::NodeEntry* entry : Each(root_->nodes())) {
    const xnn::Kind kind = entry->node_type();
    const bool known = kind != xnn::Kind::NONE && kind <= xnn::Kind::MAX;
    const std::string name = known ? fmt::format("XNN{}", xnn::EnumNameKind(kind))
                                   : fmt::format("XNNPACK node kind {}", static_cast<int>(kind));
    if (++operators_[name] == 1 && !known) unsupported_.push_back(name);
  }
}

void XnnpackPayload::find_constants(const Bytes& appended, const NamedData& named_data) {
  for (const xnn::ConstantPlace* place : Each(root_->constants())) {
    constexpr size_t longest_key = 1024;
    const std::string key(text_of(place->key()).substr(0, longest_key));
    if (key.empty()) {
      constants_.push_back(appended.slice(place->offset(), place->size(), "an XNNPACK constant"));
    } else if (const auto found = named_data.find(key); found != named_data.end()) {
      constants_.push_back(found->second);
    } else {
      constants_.emplace_back();
      missing_data_.push_back(key);
    }
  }
  if (!constants_.empty()) return;
  for (const xnn::InlineConstant* held : Each(root_->inline_constants())) {
    constants_.push_back(bytes_of(held->bytes(), tables_));
  }
}

std::vector<std::string> XnnpackPayload::known_nodes() {
  std::vector<std::string> names;
  for (const xnn::Kind kind : xnn::EnumValuesKind()) {
    if (kind != xnn::Kind::NONE) names.push_back(fmt::format("XNN{}", xnn::EnumNameKind(kind)));
  }
  return names;
}

size_t XnnpackPayload::table_entries() const {
  return count_of(root_->nodes()) + count_of(root_->values()) + constants_.size();
}

const XnnpackPayload::Declaration& XnnpackPayload::declaration(uint32_t id) const {
  const auto found = declarations_.find(id);
  require(found != declarations_.end(), "value {} is not declared", id);
  return found->second;
}

const Bytes& XnnpackPayload::constant(uint32_t index) const {
  require(index < constants_.size(), "constant {} does not exist; there are {}", index, constants_.size());
  return constants_[index];
}

std::optional<Quant> XnnpackPayload::quant_of_argument(size_t position) const {
  const auto& side = inputs_.contains(position) ? inputs_ : outputs_;
  if (!side.contains(position)) return {};
  const xnn::QuantizedValue* quantized = declaration(side.at(position)).quantized;
  const xnn::PerTensor* parameters = quantized == nullptr ? nullptr : quantized->parameters_as_PerTensor();
  if (parameters == nullptr) return {};
  return Quant{parameters->scale(), parameters->zero_point()};
}

XnnpackPayload::Outputs XnnpackPayload::trace(Graph& graph, const std::function<Value(size_t)>& input) const {
  XnnpackValues values(*this, graph);
  graph.begin_layer("delegate_input", true);
  for (const auto& [position, id] : inputs_) values.bind_argument(id, input(position));
  size_t index = 0;
  for (const xnn::NodeEntry* entry : Each(root_->nodes())) {
    try {
      add_xnnpack_node(*entry, values);
    } catch (Failure& failure) {
      failure.add_place(fmt::format("node {}, XNN{}", index, xnn::EnumNameKind(entry->node_type())));
      throw;
    }
    ++index;
  }
  Outputs outputs;
  for (const auto& [position, id] : outputs_) outputs.emplace_back(position, values.plain(id));
  return outputs;
}

}  // namespace sprat::pte

#include "text/hugging_face_file.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

// Takes the events of nlohmann's parser, which sets these functions' names.
class FileReader {
 public:
  explicit FileReader(HuggingFaceFile& file) : file_(file) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) {
    return place_ == Place::scored_piece ? add_score(value) : add(value);
  }
  bool binary(const Json::binary_t& /*value*/) { return add(nullptr); }
  bool number_integer(int64_t value) {
    if (place_ == Place::scored_piece) return add_score(static_cast<double>(value));
    return place_ == Place::vocabulary ? add_id(value) : add(value);
  }
  bool number_unsigned(uint64_t value) {
    return place_ == Place::tree ? add(value)
                                 : number_integer(static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX)));
  }

  // A merge is a pair of spellings or, in older files, the two with a space between.
  bool string(const std::string& value) {
    const std::string_view text = value;
    if (place_ == Place::pair) {
      file_.merges.push_back(text);
    } else if (place_ == Place::scored_piece) {
      file_.spellings.push_back(text);
    } else if (place_ == Place::merges && text.find(' ') != std::string_view::npos) {
      file_.merges.push_back(text.substr(0, text.find(' ')));
      file_.merges.push_back(text.substr(text.find(' ') + 1));
      ++merge_count_;
    } else {
      add(value);
    }
    return true;
  }

  bool key(const std::string& name) {
    if (place_ == Place::vocabulary) {
      file_.spellings.push_back(name);
    } else {
      key_ = name;
    }
    return true;
  }

  bool start_object(size_t /*size*/) { return open(Json::object(), "vocab", Place::vocabulary); }
  bool start_array(size_t /*size*/) {
    if (place_ != Place::merges && place_ != Place::scored_pieces) {
      return key_ == "vocab" ? open(Json::array(), "vocab", Place::scored_pieces)
                             : open(Json::array(), "merges", Place::merges);
    }
    place_ = place_ == Place::merges ? Place::pair : Place::scored_piece;
    return true;
  }
  bool end_object() { return close(); }
  bool end_array() {
    if (place_ == Place::scored_piece) {
      const size_t id = file_.ids.size();
      if (file_.spellings.size() != id + 1 || file_.scores.size() != id + 1) refuse_entry();
      place_ = Place::scored_pieces;
      return add_id(id);
    }
    if (place_ != Place::pair) return close();
    if (file_.merges.size() != 2 * (merge_count_ + 1)) refuse_entry();
    ++merge_count_;
    place_ = Place::merges;
    return true;
  }

  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const auto& error) { throw error; }

 private:
  enum class Place { tree, vocabulary, scored_pieces, scored_piece, merges, pair };

  [[noreturn]] void refuse_entry() const {
    require(place_ != Place::vocabulary, "a token's id is no whole number");
    require(place_ == Place::merges || place_ == Place::pair, "token {} is no spelling with a score",
            file_.ids.size());
    fail(Code::invalid_model, "merge {} is no pair", merge_count_);
  }

  bool add_id(auto id) {
    file_.ids.push_back(static_cast<int64_t>(id));
    return true;
  }

  bool add_score(double score) {
    file_.scores.push_back(score);
    return true;
  }

  Json& put(Json value) {
    if (place_ != Place::tree) refuse_entry();
    if (open_.empty()) return file_.tree = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    require(!parent.contains(key_), "the key '{}' is given twice", printable(key_));
    return parent[key_] = std::move(value);
  }
  bool add(Json value) {
    put(std::move(value));
    return true;
  }

  // What the model has under `list_key` goes to a flat list.
  bool open(Json container, std::string_view list_key, Place list) {
    if (open_.size() == 1) in_model_ = key_ == "model";
    const bool is_list = in_model_ && open_.size() == 2 && open_.back()->is_object() && key_ == list_key;
    open_.push_back(&put(std::move(container)));
    if (is_list) place_ = list;
    return true;
  }
  bool close() {
    open_.pop_back();
    place_ = Place::tree;
    return true;
  }

  HuggingFaceFile& file_;
  std::vector<Json*> open_;
  std::string key_;
  bool in_model_ = false;
  Place place_ = Place::tree;
  size_t merge_count_ = 0;
};

}  // namespace

HuggingFaceFile::HuggingFaceFile(std::string_view text) {
  FileReader reader(*this);
  Json::sax_parse(text, &reader);
}

}  // namespace sprat::text

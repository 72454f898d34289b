#include "text/tokenizers/tokenizer_file.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"

namespace inferrel::tokenizers {
namespace {

using Json = nlohmann::json;

/// Receives the parser's events.
class FileEvents {
 public:
  FileEvents(std::string name, Json& root, Vocabulary& vocabulary, MergeList& merges)
      : name_(std::move(name)), root_(root), vocabulary_(vocabulary), merges_(merges) {}

  bool null() { return place(nullptr); }
  bool boolean(bool value) { return place(value); }
  bool binary(Json::binary_t&) { return place(nullptr); }
  bool number_unsigned(uint64_t value) { return number_integer(static_cast<int64_t>(value)); }

  bool number_integer(int64_t value) {
    if (list_ == List::none) return place(value);
    if (list_ != List::ids) return number_float(static_cast<double>(value), {});
    vocabulary_.add(value, key_);
    return true;
  }

  bool number_float(double value, const std::string&) {
    if (list_ != List::scores || !first_of_pair_) return place(value);
    vocabulary_.add(vocabulary_.size(), *first_of_pair_, TokenKind::normal, value);
    first_of_pair_.reset();
    return true;
  }

  bool string(std::string& value) {
    if (in_pair_ && !first_of_pair_) {
      first_of_pair_ = value;
    } else if (list_ == List::merges) {
      merges_.add(first_of_pair_ ? MergeRule{*first_of_pair_, value} : MergeRule::parse(value));
      first_of_pair_.reset();
    } else {
      place(std::move(value));
    }
    return true;
  }

  bool key(std::string& value) {
    key_ = value;
    return true;
  }

  bool start_object(size_t) { return open(Json::object(), List::ids); }
  bool end_object() { return close(); }

  bool start_array(size_t) {
    if (in_pair_ || (list_ != List::scores && list_ != List::merges)) return open(Json::array(), List::scores);
    in_pair_ = true;
    return true;
  }

  bool end_array() {
    if (first_of_pair_) fail_malformed();
    return std::exchange(in_pair_, false) || close();
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) const {
    fail("{} is not valid JSON at byte {}; get the file again", name_, position);
  }

 private:
  /// The large list that the parser is in. A vocabulary maps spellings to ids, or lists spellings with scores.
  enum class List { none, ids, scores, merges };

  [[noreturn]] void fail_malformed() const {
    fail("{} has a malformed entry in model.{}; get the file again", name_, list_ == List::merges ? "merges" : "vocab");
  }

  Json& next_value() {
    if (list_ != List::none) fail_malformed();
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  bool place(Json value) {
    next_value() = std::move(value);
    return true;
  }

  bool open(Json container, List as_vocabulary) {
    constexpr size_t kDeepest = 64;  // the readers of components recurse
    if (open_.size() == kDeepest) fail("{} is nested too deeply; get the file again", name_);
    open_.push_back(&(next_value() = std::move(container)));
    if (open_.size() == 2) in_model_ = key_ == "model";
    if (open_.size() == 3 && in_model_ && key_ == "vocab") list_ = as_vocabulary;
    if (open_.size() == 3 && in_model_ && key_ == "merges") list_ = List::merges;
    return true;
  }

  bool close() {
    open_.pop_back();
    list_ = List::none;
    return true;
  }

  std::string name_;
  Json& root_;
  Vocabulary& vocabulary_;
  MergeList& merges_;
  std::vector<Json*> open_;
  std::string key_;
  bool in_model_ = false;
  List list_ = List::none;
  bool in_pair_ = false;
  std::optional<std::string> first_of_pair_;
};

}  // namespace

void MergeList::add(MergeRule rule) {
  for (const std::string_view part : {rule.left, rule.right}) ends_.push_back(text_.append(part).size());
}

std::vector<MergeRule> MergeList::rules() const {
  const auto part = [&](size_t index) {
    const size_t begin = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(text_).substr(begin, ends_[index] - begin);
  };
  std::vector<MergeRule> result(ends_.size() / 2);
  for (size_t rule = 0; rule < result.size(); ++rule) result[rule] = {part(2 * rule), part(2 * rule + 1)};
  return result;
}

Json read_tokenizer_file(const std::filesystem::path& path, Vocabulary& vocabulary, MergeList& merges) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) fail("cannot read {}; check the file", path.string());
  Json root;
  FileEvents events(path.string(), root, vocabulary, merges);
  Json::sax_parse(file, &events);
  return root;
}

}  // namespace inferrel::tokenizers

#include "text/tokenizers/tokenizer_file.h"

#include <optional>
#include <utility>

#include "text/tokenizers/json_fields.h"

namespace inferrel::tokenizers {
namespace {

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
    if (++values_ > kMostJsonValues) fail("{} has too many values; get the file again", name_);
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  bool place(Json value) {
    next_value() = std::move(value);
    return true;
  }

  bool open(Json container, List as_vocabulary) {
    if (std::ssize(open_) == kDeepestJson) fail("{} is nested too deeply; get the file again", name_);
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
  size_t values_ = 0;
  std::string key_;
  bool in_model_ = false;
  List list_ = List::none;
  bool in_pair_ = false;
  std::optional<std::string> first_of_pair_;
};

std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail("the character map in tokenizer.json is not base64; get the file again");
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

/// Older files leave the model's type out.
std::string type_of_model(const Json& model) {
  if (model.contains("type")) return text_field(model, "type");
  if (model.contains("merges")) return "BPE";
  if (model.at("vocab").is_array()) return "Unigram";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

/// Takes the character map out of its stage.
void move_character_map(Json& root, Description& description) {
  for_each_stage(root["normalizer"], "normalizers", [&](const std::string& type, Json& stage) {
    if (type != "Precompiled") return;
    if (!description.character_map.empty())
      fail("tokenizer.json has two character maps, which is not supported; use one");
    description.character_map = decode_base64(text_field(stage, "precompiled_charsmap"));
    stage.erase("precompiled_charsmap");
  });
}

void add_tokens(const Json& root, const FolderSettings& settings, Description& description) {
  const auto add = [&](ListedToken token) {
    for (const char* role : {"bos", "eos"}) {
      const auto named = settings.named.find(role);
      token.special |= named != settings.named.end() && named->second.value_or(ListedToken{}).content == token.content;
    }
    description.add(token);
  };
  for (const Json& entry : field(root, "added_tokens")) add(listed_token(integer_of(entry.at("id")), entry));
  // Fine-tunes sometimes add their tokens to the settings alone.
  const Vocabulary& vocabulary = description.vocabulary;
  for (const ListedToken& token : settings.added) {
    const int64_t id = token.id.value_or(-1);
    if (!vocabulary.contains(id) || vocabulary.kind(static_cast<Token>(id)) == TokenKind::unused) add(token);
  }
}

std::optional<Token> unknown_token(const Json& model, const Vocabulary& vocabulary) {
  if (const Json& name = field(model, "unk_token"); !name.is_null()) return vocabulary.find(name.get<std::string>());
  const auto id = integer_of(field_or<Json>(model, "unk_id", -1));
  return vocabulary.contains(id) ? std::optional(static_cast<Token>(id)) : std::nullopt;
}

}  // namespace

Description read_tokenizer_json(std::string_view text, const std::string& name, const FolderSettings& settings) {
  if (settings.family == "hybriddna")
    fail("{} leaves the DNA tokens to the model's own code; use a GGUF file of the model", name);
  Description description;
  reading_json([&] {
    Json root;
    FileEvents events(name, root, description.vocabulary, description.merges);
    Json::sax_parse(text, &events);
    Json& model = root.at("model");
    model["type"] = description.algorithm = type_of_model(model);
    move_character_map(root, description);
    add_tokens(root, settings, description);
    if (const auto unknown = unknown_token(model, description.vocabulary)) description.roles["unknown"] = *unknown;
    root.erase("added_tokens");
    description.stages = root.dump();
  });
  settings.assign_roles(description);
  return description;
}

}  // namespace inferrel::tokenizers

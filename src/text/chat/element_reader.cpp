#include "text/chat/element_reader.h"

#include <utility>

#include "base/error.h"
#include "text/chat/pattern.h"
#include "text/grammar/notation.h"
#include "text/json_text.h"

namespace inferrel::chat {

size_t ElementReader::read(std::string_view text, std::string& json) {
  static const Pattern tag(str("{}<{{key}}>", kElementMark));
  std::string_view rest = text;
  while (!rest.empty() && !done()) {
    const Match found = match(tag.parts(), rest);
    if (found.result == Match::Result::maybe) break;
    if (found.result == Match::Result::yes && (found.word[0] == '/' || !has_text_)) {
      found.word[0] == '/' ? close(json) : open(found.word, json);
      if (!done()) rest.remove_prefix(found.size);
      continue;
    }
    const std::string_view plain = rest.substr(0, rest.find(kElementMark[0], 1));
    rest.remove_prefix(plain.size());
    if (!leaf_) continue;
    space_ += plain;
    has_text_ |= plain.find_first_not_of(kWhiteSpace) != std::string_view::npos;
    if (has_text_) leaf_->push(std::exchange(space_, {}), json);
  }
  return text.size() - rest.size();
}

void ElementReader::open(std::string_view key, std::string& json) {
  if (leaf_) {
    const bool is_list = key == kItemTag && leaf_->allows("array");
    json += is_list ? '[' : '{';
    closers_ += is_list ? ']' : '}';
  }
  if (std::exchange(after_value_, false)) json += ',';
  if (closers_.back() == '}') json += json_string(key) + ":";
  path_.emplace_back(key);
  leaf_.emplace(types_.at(path_));
  space_.clear();
}

void ElementReader::close(std::string& json) {
  if (!leaf_) {
    json += closers_.back();
    closers_.pop_back();
  } else if (!has_text_ && !leaf_->allows("string") && (leaf_->allows("array") || leaf_->allows("object"))) {
    json += leaf_->allows("array") ? "[]" : "{}";
  } else {
    leaf_->push(space_, json);
    leaf_->finish(json);
  }
  if (!path_.empty()) path_.pop_back();
  leaf_.reset();
  has_text_ = false;
  after_value_ = true;
}

}  // namespace inferrel::chat

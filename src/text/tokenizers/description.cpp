#include "text/tokenizers/description.h"

#include "base/error.h"
#include "text/tokenizers/older_files.h"
#include "text/tokenizers/tokenizer_file.h"

namespace inferrel::tokenizers {

void MergeList::add(MergeRule rule) {
  if (std::ssize(ends_) == 2 * kMostTokens) fail("the tokenizer has over {} merges; get the model again", kMostTokens);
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

Token Description::add(const ListedToken& listed) {
  const TokenKind kind = listed.special ? TokenKind::special : added_token_kind(listed.content);
  std::optional<Token> token = vocabulary.find(listed.content);
  if (token) {
    vocabulary.set_kind(*token, kind);
  } else {
    const int64_t id = listed.id.value_or(vocabulary.size());
    vocabulary.add(id, listed.content, kind);
    token = static_cast<Token>(id);
  }
  added[*token] = listed.matching;
  return *token;
}

std::optional<Token> Description::role(const std::string& name) const {
  const auto found = roles.find(name);
  return found == roles.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Description> describe_folder(const Checkpoint& checkpoint) {
  const FolderSettings settings(checkpoint);
  constexpr std::string_view kFile = "tokenizer.json";
  if (const std::optional<std::string> text = checkpoint.side_file(kFile))
    return read_tokenizer_json(*text, (checkpoint.folder / kFile).string(), settings);
  if (!checkpoint.outside_tokenizer) return read_older_files(checkpoint, settings);
  return read_tokenizer_json(checkpoint.outside_tokenizer(), str("the tokenizer of {}", checkpoint.path.string()),
                             settings);
}

}  // namespace inferrel::tokenizers

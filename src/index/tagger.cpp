#include "index/tagger.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "text/tokenizers/characters.h"
#include "text/utf8_text.h"

namespace inferrel {
namespace {

constexpr std::string_view kSeparators = ",;\t";

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(tokenizers::skip_spaces(text, 0));
  return text.substr(0, tokenizers::skip_spaces_back(text, text.size()));
}

/// Without the empty cells on either side.
std::string_view filled_cells(std::string_view line) {
  for (line = without_spaces(line); !line.empty(); line = without_spaces(line)) {
    if (kSeparators.find(line.front()) != line.npos) {
      line.remove_prefix(1);
    } else if (kSeparators.find(line.back()) != line.npos) {
      line.remove_suffix(1);
    } else {
      break;
    }
  }
  return line;
}

/// The text of one quoted cell.
std::optional<std::string> unquoted(std::string_view cell) {
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return std::nullopt;
  cell = cell.substr(1, cell.size() - 2);
  if (tokenizers::replace_all(cell, "\"\"", "").find('"') != cell.npos) return std::nullopt;
  return tokenizers::replace_all(without_spaces(cell), "\"\"", "\"");
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text, const std::filesystem::path& name) {
  const std::string whole = tidied(text);
  const std::string extension = ascii_lowercase(name.extension().string());
  const bool is_one_line = without_spaces(whole).find('\n') == text.npos;
  // Elsewhere a comma is a label's own, as in "slow, sad piano".
  const bool commas_part = is_one_line || extension == ".csv";
  if (extension == ".json" || whole.starts_with("{\\rtf")) {
    fail("{} is not plain text; save the labels with one on each line", name.string());
  }
  std::vector<std::string> labels;
  for (size_t first = 0, number = 1; first < whole.size(); ++number) {
    const size_t end = std::min(whole.find('\n', first), whole.size());
    const std::string_view line = filled_cells(std::string_view(whole).substr(first, end - first));
    first = end + 1;
    // A comment, a code fence, or Excel's hint at its separator.
    if (line.starts_with("# ") || line.starts_with("```") || line == "sep=") continue;
    const std::optional<std::string> quoted = unquoted(line);
    if (line.starts_with('"') && std::ranges::count(line, '"') == 1) {
      fail("line {} of {} opens a quote that it does not close; keep each label on one line", number, name.string());
    }
    if (!quoted && line.find_first_of(commas_part ? kSeparators : "\t") != line.npos) {
      fail("line {} of {} has several columns; give one label on each line, in double quotes if it has a comma", number,
           name.string());
    }
    if (std::string label = quoted.value_or(std::string(line)); !label.empty()) labels.push_back(std::move(label));
  }
  if (labels.empty()) fail("{} holds no labels; give one on each line", name.string());
  return labels;
}

Tagger::Tagger(FileEmbedder& embedder, std::span<const std::string> labels, std::string_view pattern)
    : logit_scale_(embedder.model().definition().checkpoint.metadata.number("inferrel.logit_scale", 0)) {
  if (pattern.find("{}") == pattern.npos)
    fail("the template \"{}\" has no {{}}; put that where the label goes", pattern);
  std::set<std::string_view> seen;
  std::vector<std::string> texts;
  for (const std::string& label : labels) {
    if (without_spaces(label).empty()) fail("a label is empty; give it some words");
    if (!seen.insert(label).second) continue;
    labels_.push_back(label);
    texts.push_back(tokenizers::replace_all(pattern, "{}", label));
  }
  vectors_ = embedder.queries(texts);
}

std::vector<Tag> Tagger::tags(std::span<const float> vector) const {
  std::vector<Tag> tags;
  tags.reserve(labels_.size());
  for (size_t index = 0; index < labels_.size(); ++index) {
    tags.push_back({labels_[index], cosine(vectors_[index], vector), std::nullopt});
  }
  std::ranges::stable_sort(tags, std::greater(), &Tag::score);
  if (logit_scale_ == 0) return tags;
  const auto weight = [&](const Tag& tag) { return std::exp(logit_scale_ * (tag.score - tags[0].score)); };
  double total = 0;
  for (const Tag& tag : tags) total += weight(tag);
  for (Tag& tag : tags) tag.probability = static_cast<float>(weight(tag) / total);
  return tags;
}

}  // namespace inferrel

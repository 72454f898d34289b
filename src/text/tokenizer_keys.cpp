#include "text/tokenizer_keys.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/description.h"
#include "text/tokenizers/gguf_spellings.h"
#include "text/tokenizers/rule_matching.h"

namespace inferrel {
namespace {

using namespace tokenizers;

class KeyWriter {
 public:
  KeyWriter(const Description& description, int64_t rows, Metadata& keys)
      : description_(description),
        pipeline_(build_pipeline(description)),
        rows_(rows),
        keys_(keys),
        model_(model_name()) {}

  std::vector<std::string> write() && {
    if (vocabulary_.size() > rows_) {
      notes_.push_back(str("The model has no embedding for the last {} of its tokenizer's tokens, which are left out.",
                           vocabulary_.size() - rows_));
    }
    set("model", model_);
    write_vocabulary();
    write_merges_and_scores();
    write_roles();
    write_normalization();
    if (const std::vector<std::string> differing = choose_rule(); !differing.empty()) {
      notes_.push_back(
          str("GGUF cannot express all of this tokenizer. inferrel will read it exactly, but other programs "
              "will give other tokens for some texts, such as {:?}.",
              differing.front()));
    }
    write_exact_form();
    return std::move(notes_);
  }

 private:
  // What the stages do is seen from their effect, since files have many ways to say each thing.

  std::string as_seen(std::string_view text) const {
    std::string joined;
    for (const std::string& word : words_of(pipeline_, text)) joined += word;
    return joined;
  }

  std::string model_name() const {
    const std::string& algorithm = description_.algorithm;
    if (algorithm == "WordPiece") return "bert";
    if (algorithm == "Unigram") return "t5";
    if (algorithm == "LongestMatch") return "rwkv";
    if (algorithm == "CheapestPath") return "plamo2";
    if (as_seen("a b").find(kSpaceMark) != std::string::npos) return "llama";
    return as_seen("\u00D7").ends_with("\u00C3\u0139") ? "gpt2" : "whitespace";  // as spell_bytes has it
  }

  bool marks_spaces() const { return model_ == "llama" || model_ == "t5"; }

  TokenType type_of(Token token) const {
    const TokenKind kind = vocabulary_.contains(token) ? vocabulary_.kind(token) : TokenKind::unused;
    if (kind == TokenKind::unused) return TokenType::unused;
    if (kind == TokenKind::special) {
      const bool is_unknown = description_.role("unknown") == token && pipeline_.eos != token && model_ != "bert";
      return is_unknown ? TokenType::unknown : TokenType::control;
    }
    const std::string_view spelling = vocabulary_.spelling(token);
    if (kind == TokenKind::normal) {
      return (marks_spaces() || model_ == "plamo2") && spelled_byte(spelling) ? TokenType::byte : TokenType::normal;
    }
    // llama.cpp neither finds nor prints a space mark as a space in a token of the user's, and merges make these too.
    const bool has_mark = marks_spaces() && spelling.find(kSpaceMark) != std::string_view::npos;
    return has_mark && kind == TokenKind::word && !is_verbatim(token) ? TokenType::normal : TokenType::user_defined;
  }

  bool is_verbatim(Token token) const {
    return description_.added.contains(token) && (description_.added.at(token) & kVerbatim) != 0;
  }

  /// llama.cpp wants spellings that are distinct and not empty. Of two equal ones, it is the later that counts.
  void write_vocabulary() {
    Metadata::Strings spellings(rows_);
    Metadata::Integers types(rows_);
    Metadata::Integers respelled;
    Metadata::Strings true_spellings;
    std::unordered_set<std::string_view> taken;
    for (auto token = static_cast<Token>(rows_); token-- > 0;) {
      const TokenType type = type_of(token);
      const std::string_view own = vocabulary_.contains(token) ? vocabulary_.spelling(token) : "";
      std::string& stored = spellings[token] = stored_spelling(model_, own, type);
      if (is_verbatim(token)) stored = replace_all(stored, kSpaceMark, " ");
      while (stored.empty() || taken.contains(stored)) stored += str("[PAD{}]", token);
      taken.insert(stored);
      types[token] = static_cast<int64_t>(type);
      if (type == TokenType::unused || own_spelling(model_, stored, type) == own) continue;
      respelled.push_back(token);
      true_spellings.emplace_back(own);
    }
    set("tokens", std::move(spellings));
    set("token_type", std::move(types));
    if (respelled.empty()) return;
    set_ours("respelled", std::move(respelled));
    set_ours("spellings", std::move(true_spellings));
  }

  void write_merges_and_scores() {
    const bool has_merges = description_.algorithm == "BPE";
    const std::vector<MergeRule> rules = description_.merges.rules();
    // A model that merges by score needs one for each token: the earlier its first merge, the higher.
    Metadata::Numbers scores(rows_, -static_cast<double>(rules.size()) - 1);
    for (Token token = 0; !has_merges && token < std::min<int64_t>(rows_, vocabulary_.size()); ++token) {
      scores[token] = vocabulary_.score(token);
    }
    Metadata::Strings lines;
    for (const auto& [left, right] : rules) {
      // A line cannot say where such a rule's parts meet, but then no model that we write for sees a space.
      if (left.empty() || left.find(' ', 1) != std::string_view::npos) {
        if (as_seen("a b").find(' ') == std::string::npos) continue;
        fail("GGUF cannot hold the tokenizer's merge of {:?} and {:?}; use the model's folder as it is", left, right);
      }
      const Token joined = vocabulary_.find(str("{}{}", left, right)).value_or(-1);
      if (joined >= 0 && joined < rows_) scores[joined] = std::max(scores[joined], -static_cast<double>(lines.size()));
      lines.push_back(str("{} {}", left, right));
    }
    if (has_merges) set("merges", std::move(lines));
    if (marks_spaces() || model_ == "plamo2") set("scores", std::move(scores));
  }

  /// GGUF has no template for what surrounds a text, only two flags, and so those tokens are its BOS and EOS.
  void write_roles() {
    std::map<std::string, Token> roles = description_.roles;
    const auto add_flag = [&](const std::string& role, const std::vector<Token>& side) {
      if (side.size() == 1) roles.emplace(role, side[0]);
      set(str("add_{}_token", role), side.size() == 1 && roles[role] == side[0]);
    };
    add_flag("bos", pipeline_.before_text);
    add_flag("eos", pipeline_.after_text);
    if (model_ == "bert" && pipeline_.after_text.size() == 1) roles["seperator"] = pipeline_.after_text[0];

    // The tokens on which the model's own settings end an answer, as far as there is room.
    for (const int64_t end : keys_.integers("inferrel.end_tokens")) {
      for (const char* role : {"eos", "eot", "eom"}) {
        if (end < 0 || end >= rows_ || roles.emplace(role, end).first->second == end) break;
      }
    }
    for (const auto& [role, token] : roles) {
      if (token < rows_) set(str("{}_token_id", role), int64_t{token});
    }
  }

  void write_normalization() {
    if (!description_.character_map.empty()) {
      const std::span bytes(reinterpret_cast<const uint8_t*>(description_.character_map.data()),
                            description_.character_map.size());
      set("precompiled_charsmap", Metadata::Integers(bytes.begin(), bytes.end()));
    }
    if (marks_spaces()) set("add_space_prefix", as_seen("a").starts_with(kSpaceMark));
    if (model_ == "t5") set("remove_extra_whitespaces", as_seen("a  b") == as_seen("a b"));
    if (model_ == "bert" || model_ == "whitespace") set("normalizer.lowercase", as_seen("A") == as_seen("a"));
    if (model_ == "bert") set("normalizer.strip_accents", as_seen("é") == as_seen("e"));
  }

  /// Sets `tokenizer.ggml.pre`, and gives the texts on which the standard keys still differ from the folder.
  std::vector<std::string> choose_rule() {
    std::vector<std::string> texts = telling_texts();
    std::vector<std::string> names = {model_ == "whitespace" ? model_ : "default"};
    if (model_ == "gpt2") {
      names.clear();
      for (const SplitRule& rule : closest_rules(pipeline_)) names.emplace_back(rule.name());
      // Whether a word that is a token skips the merges shows only on the tokens that merges cannot make.
      const Pieces pieces(vocabulary_, pipeline_.decoders);
      for (Token token = 0; token < std::min<int64_t>(rows_, vocabulary_.size()); ++token) {
        if (vocabulary_.kind(token) == TokenKind::normal) texts.emplace_back(pieces[token]);
      }
    }
    // Added tokens may take the space beside them, or need to stand apart.
    for (const auto& [token, matching] : description_.added) {
      const std::string_view spelling = vocabulary_.spelling(token);
      if (token < rows_ && (matching & (kStripsLeft | kStripsRight | kWholeWord)) != 0) {
        texts.push_back(str("a {0} b{0}c", spelling));
      }
    }
    const auto encode = [](const Pipeline& pipeline, const std::string& text) {
      std::vector<Token> tokens = pipeline.encode(text, {}, true);
      tokens.insert(tokens.begin(), pipeline.before_text.begin(), pipeline.before_text.end());
      tokens.insert(tokens.end(), pipeline.after_text.begin(), pipeline.after_text.end());
      return tokens;
    };
    std::optional<std::vector<std::string>> fewest;
    std::string best;
    for (const std::string& name : names) {
      set("pre", name);
      const Pipeline standard = read_gguf_pipeline(keys_);
      std::vector<std::string> differing;
      std::ranges::copy_if(texts, std::back_inserter(differing),
                           [&](const std::string& text) { return encode(standard, text) != encode(pipeline_, text); });
      if (fewest && differing.size() >= fewest->size()) continue;
      best = name;
      if (fewest.emplace(std::move(differing)).empty()) break;
    }
    set("pre", best);
    return fewest.value_or(texts);
  }

  void write_exact_form() {
    set_ours("stages", description_.stages);
    Metadata::Integers tokens;
    Metadata::Integers matching;
    for (const auto& [token, flags] : description_.added) {
      if (token >= rows_) break;
      tokens.push_back(token);
      matching.push_back(flags);
    }
    if (tokens.empty()) return;
    set_ours("added", std::move(tokens));
    set_ours("matching", std::move(matching));
  }

  void set(std::string_view name, Metadata::Value value) {
    keys_.set(str("tokenizer.ggml.{}", name), std::move(value));
  }
  void set_ours(std::string_view name, Metadata::Value value) {
    keys_.set(str("inferrel.tokenizer.{}", name), std::move(value));
  }

  const Description& description_;
  const Pipeline pipeline_;
  const Vocabulary& vocabulary_ = *pipeline_.vocabulary;
  int64_t rows_;
  Metadata& keys_;
  std::string model_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> add_tokenizer_keys(const Checkpoint& folder, int64_t rows, Metadata& keys) {
  const std::optional<Description> description = describe_folder(folder);
  if (description) return KeyWriter(*description, rows, keys).write();
  keys.set("tokenizer.ggml.model", "none");
  return {"The folder has no tokenizer, so the file will take token ids only."};
}

}  // namespace inferrel

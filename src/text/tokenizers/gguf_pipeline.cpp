#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/description.h"
#include "text/tokenizers/dna.h"
#include "text/tokenizers/gguf_spellings.h"
#include "text/tokenizers/rule_matching.h"

namespace inferrel::tokenizers {
namespace {

/// A GGUF file has room for few end tokens, and converters often leave out the one that ends a turn.
constexpr std::array kTurnEnders = {
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<|calls|>",
    "<|flush|>",
    "<eos>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "<end_of_utterance>",
    "<EOT>",
    "▁<EOT>",
    "[EOT]",
    "[EOS]",
    "[e~[",
    "<｜end▁of▁sentence｜>",
    "<|END_OF_TURN_TOKEN|>",
};

std::string key(std::string_view name) { return str("tokenizer.ggml.{}", name); }
std::string our_key(std::string_view name) { return str("inferrel.tokenizer.{}", name); }

TokenKind token_kind(TokenType type, std::string_view spelling) {
  switch (type) {
    case TokenType::normal:
    case TokenType::byte: return TokenKind::normal;
    case TokenType::unknown:
    case TokenType::control: return TokenKind::special;
    case TokenType::user_defined: return added_token_kind(spelling);
    default: return TokenKind::unused;
  }
}

class GgufReader {
 public:
  explicit GgufReader(const Metadata& metadata) : metadata_(metadata), model_(metadata.string(key("model"))) {}

  Pipeline read() && {
    if (model_ == "none" || model_ == "no_vocab") {
      fail("the model has no tokenizer (tokenizer.ggml.model is {:?}); get a copy that has one", model_);
    }
    if (!has_word("llama gpt2 whitespace hybriddna gemma4 bert t5 rwkv plamo2", model_)) {
      fail("the tokenizer {:?} in tokenizer.ggml.model is not supported; use the model's Hugging Face folder", model_);
    }
    read_vocabulary();
    if (metadata_.contains(our_key("stages"))) return read_exact_form();
    if (model_ == "llama") {
      read_sentencepiece_bpe();
    } else if (model_ == "bert") {
      read_word_piece();
    } else if (model_ == "t5") {
      read_unigram();
    } else if (model_ == "rwkv") {
      read_special_tokens({});
      pipeline_.model = longest_match(vocabulary_);
    } else if (model_ == "plamo2") {
      read_special_tokens({.bos = 1, .eos = 2});
      pipeline_.model = cheapest_path(vocabulary_);
      pipeline_.decoders = {decode_byte_tokens()};
    } else {
      read_ranked_bpe(split_rule());
      if (model_ == "hybriddna") add_dna_runs(pipeline_);
    }
    frame_pairs(model_ == "bert");
    return std::move(pipeline_);
  }

 private:
  /// What holds when the file does not say.
  struct Defaults {
    std::optional<Token> bos{};
    std::optional<Token> eos{};
    bool adds_bos = false;
    bool adds_eos = false;
  };

  /// The description of the folder that the file was converted from.
  Pipeline read_exact_form() {
    Description description;
    const auto for_each_pair = [&](std::string_view name, const auto& values, const auto& visit) {
      const Metadata::Integers ids = metadata_.integers(our_key(name));
      for (size_t index = 0; index < ids.size(); ++index) {
        if (index >= values.size() || !vocabulary_.contains(ids[index])) {
          fail("{} is damaged; convert the model again", our_key(name));
        }
        visit(static_cast<Token>(ids[index]), values[index]);
      }
    };
    for_each_pair("respelled", metadata_.strings(our_key("spellings")), [&](Token id, const std::string& spelling) {
      // A token with the spelling of a later one must not hide that.
      const Token later = vocabulary_.find(spelling).value_or(id);
      for (const Token each : {id, std::max(id, later)}) {
        vocabulary_.add(each, spelling, vocabulary_.kind(each), vocabulary_.score(each));
      }
    });
    for_each_pair("added", metadata_.integers(our_key("matching")),
                  [&](Token id, int64_t matching) { description.added[id] = static_cast<unsigned>(matching); });
    if (metadata_.contains(key("merges"))) {
      for (const std::string& line : strings("merges")) description.merges.add(MergeRule::parse(line));
    }
    for (const char* role : {"bos", "eos"}) {
      if (const auto id = token(str("{}_token_id", role))) description.roles[role] = *id;
    }
    description.stages = metadata_.string(our_key("stages"));
    description.character_map = stored_character_map();
    description.vocabulary = vocabulary_;

    Pipeline exact = build_pipeline(description);
    for (const auto id : {token("eot_token_id"), token("eom_token_id")}) {
      if (id) exact.end_tokens.push_back(*id);
    }
    return exact;
  }

  void read_sentencepiece_bpe() {
    read_special_tokens({.bos = 1, .eos = 2, .adds_bos = true});
    add_space_marks(flag("add_space_prefix", true));
    pipeline_.model = scored_bpe(vocabulary_, {.unknown = token("unknown_token_id", 0), .bytes = true});
  }

  void read_ranked_bpe(const SplitRule& rule) {
    read_special_tokens({.adds_bos = rule.adds_bos});
    if (rule.nfc) pipeline_.normalizers.push_back(unicode_form(UnicodeForm::nfc));
    for (const std::string& pattern : rule.patterns) pipeline_.pre_tokenizers.push_back(split(Pattern(pattern)));
    Fallback::Options fallback;
    if (rule.alphabet == Alphabet::bytes) {
      pipeline_.pre_tokenizers.push_back(spell_bytes());
      pipeline_.decoders.push_back(decode_byte_letters());
    } else if (rule.alphabet == Alphabet::plain) {
      if (flag("normalizer.lowercase", false)) pipeline_.normalizers.push_back(lowercase());
      pipeline_.pre_tokenizers.push_back(keep_matches(Pattern(R"(\S+)")));
      fallback = {.bytes = true};
    } else {
      add_space_marks(flag("add_space_prefix", false));
      fallback = {.unknown = token("unknown_token_id"), .bytes = true};
    }

    const Metadata::Strings& lines = strings("merges");
    std::vector<MergeRule> merges(lines.size());
    std::ranges::transform(lines, merges.begin(), MergeRule::parse);
    pipeline_.model = ranked_bpe(vocabulary_, merges, fallback, rule.whole_words);
  }

  void read_word_piece() {
    read_special_tokens({.bos = token("cls_token_id", vocabulary_.find("[CLS]")), .adds_bos = true});
    // The key's spelling is GGUF's.
    if (const auto separator = token("seperator_token_id", vocabulary_.find("[SEP]")))
      pipeline_.after_text = {*separator};
    const std::optional<Token> unknown = token("unknown_token_id", vocabulary_.find("[UNK]"));
    if (!unknown) fail("the model's settings lack {}; convert the model again", key("unknown_token_id"));

    const bool lowercase = flag("normalizer.lowercase", true);
    pipeline_.normalizers = {
        bert_normalizer({.lowercase = lowercase, .strip_accents = flag("normalizer.strip_accents", lowercase)})};
    pipeline_.pre_tokenizers = {bert_words()};
    pipeline_.model = word_piece(vocabulary_, {*unknown});
    pipeline_.decoders = {decode_word_pieces("##", true)};
    pipeline_.adds_leading_space = true;
  }

  void read_unigram() {
    read_special_tokens({.eos = 1, .adds_eos = true});
    if (const std::string map = stored_character_map(); !map.empty())
      pipeline_.normalizers.push_back(character_map(map));
    if (flag("remove_extra_whitespaces", false)) {
      pipeline_.normalizers.push_back(replace(Pattern(" {2,}"), " "));
      pipeline_.normalizers.push_back(replace(Pattern(R"(\A | \z)"), ""));
    }
    add_space_marks(flag("add_space_prefix", true));
    pipeline_.model = unigram(vocabulary_, {.unknown = token("unknown_token_id", 2), .bytes = true});
  }

  std::string stored_character_map() const {
    const Metadata::Integers bytes = metadata_.integers(key("precompiled_charsmap"));
    return {bytes.begin(), bytes.end()};
  }

  /// GGUF has no template for pairs. BERT's tokenizer has token types, and RoBERTa's a further separator.
  void frame_pairs(bool has_types) {
    std::vector<PairPart>& pair = pipeline_.pair = {};
    const auto add = [&](const std::vector<Token>& tokens, bool typed) {
      for (const Token id : tokens) pair.push_back({id, typed});
    };
    add(pipeline_.before_text, false);
    add({PairPart::kFirstText}, false);
    add(pipeline_.after_text, false);
    const int64_t separator = has_types ? -1 : metadata_.integer(key("seperator_token_id"), -1);
    if (vocabulary_.contains(separator) && flag("add_sep_token", true)) add({static_cast<Token>(separator)}, false);
    add({PairPart::kSecondText}, has_types);
    add(pipeline_.after_text, has_types);
  }

  /// SentencePiece's way with spaces and with bytes.
  void add_space_marks(bool leading_space) {
    const std::string mark(kSpaceMark);
    if (leading_space) pipeline_.normalizers.push_back(prepend(mark));
    pipeline_.adds_leading_space = leading_space;
    pipeline_.pre_tokenizers.push_back(mark_spaces(mark, Prefix::never));
    pipeline_.pre_tokenizers.push_back(split_where_no_token_spans(vocabulary_));
    pipeline_.decoders = {decode_mark(mark), decode_byte_tokens()};
  }

  void read_vocabulary() {
    const Metadata::Strings& spellings = strings("tokens");
    const auto for_each_token = [&](std::string_view name, auto values, auto fallback) {
      if (!values.empty() && values.size() < spellings.size()) {
        fail("{} has {} entries for {} tokens; get the model again", key(name), values.size(), spellings.size());
      }
      values.resize(spellings.size(), fallback);
      return values;
    };
    const auto types = for_each_token("token_type", metadata_.integers(key("token_type")), int64_t{1});
    const auto scores = for_each_token("scores", metadata_.numbers(key("scores")), 0.0);

    vocabulary_.reserve(spellings.size());
    for (size_t id = 0; id < spellings.size(); ++id) {
      const auto type = static_cast<TokenType>(types[id]);
      const std::string spelling = own_spelling(model_, spellings[id], type);
      vocabulary_.add(static_cast<int64_t>(id), spelling, token_kind(type, spelling), scores[id]);
    }
  }

  void read_special_tokens(const Defaults& defaults) {
    const auto bos = pipeline_.bos = token("bos_token_id", defaults.bos);
    const auto eos = pipeline_.eos = token("eos_token_id", defaults.eos);
    if (bos && flag("add_bos_token", defaults.adds_bos)) pipeline_.before_text = {*bos};
    if (eos && flag("add_eos_token", defaults.adds_eos)) pipeline_.after_text = {*eos};

    // Old converters typed some of these as ordinary text.
    const auto make_special = [&](Token id) {
      if (is_tag(vocabulary_.spelling(id))) vocabulary_.set_kind(id, TokenKind::special);
    };
    const auto add_end = [&](std::optional<Token> id) {
      if (!id || std::ranges::count(pipeline_.end_tokens, *id) > 0) return;
      pipeline_.end_tokens.push_back(*id);
      make_special(*id);
    };
    if (bos) make_special(*bos);
    for (const auto id : {eos, token("eot_token_id"), token("eom_token_id")}) add_end(id);
    // Where an answer is several messages, <|end|> ends one of them and the turn goes on.
    const bool several_messages = vocabulary_.find("<|return|>") || vocabulary_.find("<|flush|>");
    for (const std::string_view spelling : kTurnEnders) {
      if (spelling != "<|end|>" || !several_messages) add_end(vocabulary_.find(spelling));
    }
    // In some vocabularies this is HTML.
    if (const auto id = vocabulary_.find("</s>"); id && vocabulary_.kind(*id) == TokenKind::special) add_end(id);

    // GGUF has no key for it, but the turn markers of Phi-3's vocabulary take the white space after them.
    const bool strips = model_ == "llama" && vocabulary_.find("<|placeholder1|>");
    for (Token id = 0; id < vocabulary_.size(); ++id) {
      const TokenKind kind = vocabulary_.kind(id);
      if (kind == TokenKind::normal || kind == TokenKind::unused) continue;
      const std::string_view spelling = vocabulary_.spelling(id);
      pipeline_.raw_tokens.add(
          spelling,
          {.token = id, .kind = kind, .strips_right = strips && !has_word("<unk> <s> <|endoftext|>", spelling)});
    }
  }

  SplitRule split_rule() const {
    if (model_ == "gemma4" || model_ == "whitespace") return find_split_rule(model_);
    if (const std::string name = metadata_.string(key("pre"), ""); !name.empty()) return find_split_rule(name);
    std::optional<SplitRule> rule = rule_of_vocabulary(vocabulary_);
    if (!rule) {
      fail("the model does not say how to split text (no {}), nor does its vocabulary show it; get a newer conversion",
           key("pre"));
    }
    return *std::move(rule);
  }

  bool flag(std::string_view name, bool fallback) const { return metadata_.flag(key(name), fallback); }

  /// Unlike Metadata::strings, copies nothing.
  const Metadata::Strings& strings(std::string_view name) const {
    const auto* list = std::get_if<Metadata::Strings>(metadata_.find(key(name)));
    if (!list) fail("the model's settings lack the list of strings {}; convert the model again", key(name));
    return *list;
  }

  std::optional<Token> token(std::string_view name, std::optional<Token> fallback = {}) const {
    if (!metadata_.contains(key(name))) return fallback && vocabulary_.contains(*fallback) ? fallback : std::nullopt;
    const int64_t id = metadata_.integer(key(name));
    if (id == -1 || id == std::numeric_limits<uint32_t>::max()) return std::nullopt;
    if (!vocabulary_.contains(id)) {
      fail("{} is {}, but the vocabulary has {} tokens; get the model again", key(name), id, vocabulary_.size());
    }
    return static_cast<Token>(id);
  }

  const Metadata& metadata_;
  std::string model_;
  Pipeline pipeline_;
  Vocabulary& vocabulary_ = *pipeline_.vocabulary;
};

}  // namespace

Pipeline read_gguf_pipeline(const Metadata& metadata) { return GgufReader(metadata).read(); }

}  // namespace inferrel::tokenizers

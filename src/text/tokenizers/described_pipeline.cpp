#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/tokenizers/characters.h"
#include "text/tokenizers/json_fields.h"
#include "text/tokenizers/pipeline.h"

namespace inferrel::tokenizers {
namespace {

constexpr int kMostIdsNamed = 1024;
/// Each can double a text.
constexpr int kMostRespellings = 3;

[[noreturn]] void fail_unsupported(std::string_view role, std::string_view name) {
  fail("the {} {:?} in tokenizer.json is not supported; use a GGUF file of the model", role, name);
}

template <class T>
T choose(std::string_view role, std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
  }
  fail_unsupported(role, name);
}

/// Text that a stage adds, perhaps for every character.
std::string added_text(const Json& stage, const char* key, size_t longest = kLongestReplacement) {
  std::string text = text_field(stage, key);
  if (text.size() > longest) fail("the tokenizer has a {} of over {} bytes; get the model again", key, longest);
  return text;
}

Pattern pattern_of(const Json& stage) {
  const Json& pattern = stage.at("pattern");
  if (pattern.contains("String")) return Pattern::literal(text_field(pattern, "String"));
  return Pattern(text_field(pattern, "Regex"));
}

Matches behavior_of(const Json& stage) {
  return choose<Matches>("split behavior", field_or<std::string>(stage, "behavior", "Isolated"),
                         {{"Removed", Matches::removed},
                          {"Isolated", Matches::isolated},
                          {"MergedWithPrevious", Matches::merged_with_previous},
                          {"MergedWithNext", Matches::merged_with_next},
                          {"Contiguous", Matches::contiguous}});
}

Prefix prefix_of(const Json& metaspace) {
  if (!field_or(metaspace, "add_prefix_space", true)) return Prefix::never;  // older files
  return choose<Prefix>("prepend scheme", field_or<std::string>(metaspace, "prepend_scheme", "always"),
                        {{"always", Prefix::always}, {"first", Prefix::first}, {"never", Prefix::never}});
}

Normalizer normalizer_of(const std::string& type, const Json& stage) {
  if (type == "NFC") return unicode_form(UnicodeForm::nfc);
  if (type == "NFD") return unicode_form(UnicodeForm::nfd);
  if (type == "NFKC") return unicode_form(UnicodeForm::nfkc);
  if (type == "NFKD") return unicode_form(UnicodeForm::nfkd);
  if (type == "Lowercase") return lowercase();
  if (type == "StripAccents") return strip_accents();
  if (type == "Strip") return strip_spaces(stage.at("strip_left"), stage.at("strip_right"));
  if (type == "Prepend") return prepend(added_text(stage, "prepend"));
  if (type == "Replace") return replace(pattern_of(stage), added_text(stage, "content"));
  if (type != "BertNormalizer") fail_unsupported("normalizer", type);
  const bool lower = stage.at("lowercase");
  return bert_normalizer({.clean = stage.at("clean_text"),
                          .space_ideographs = stage.at("handle_chinese_chars"),
                          .lowercase = lower,
                          .strip_accents = field_or(stage, "strip_accents", lower)});
}

class StageReader {
 public:
  explicit StageReader(const Description& description)
      : description_(description), file_(parse_within_limits(description.stages, "the tokenizer")) {
    vocabulary_ = description.vocabulary;
  }

  Pipeline read() && {
    for_each_stage(field(file_, "normalizer"), "normalizers", [&](const std::string& type, const Json& stage) {
      if (type != "Precompiled") return pipeline_.normalizers.push_back(normalizer_of(type, stage));
      if (!description_.character_map.empty())
        pipeline_.normalizers.push_back(character_map(description_.character_map));
    });
    for (const auto& [token, matching] : description_.added) add_token(token, matching);
    pipeline_.bos = description_.role("bos");
    pipeline_.eos = description_.role("eos");
    if (pipeline_.eos) pipeline_.end_tokens = {*pipeline_.eos};

    const auto read_stages = [&](const char* key, const char* list_key, auto reader) {
      for_each_stage(field(file_, key), list_key, std::bind_front(reader, this));
    };
    read_stages("pre_tokenizer", "pretokenizers", &StageReader::read_pre_tokenizer);
    read_model(file_.at("model"));
    read_stages("post_processor", "processors", &StageReader::read_post_processor);
    read_stages("decoder", "decoders", &StageReader::read_decoder);
    if (field(file_, "decoder").is_null()) {
      pipeline_.decoders = {[](std::string& piece, TokenKind) { piece.insert(piece.begin(), ' '); }};
      pipeline_.adds_leading_space = true;
    }
    return std::move(pipeline_);
  }

 private:
  void add_token(Token id, unsigned matching) {
    const std::string_view content = vocabulary_.spelling(id);
    if (vocabulary_.kind(id) != TokenKind::special) vocabulary_.set_kind(id, added_token_kind(content));
    const AddedToken token{.token = id,
                           .kind = vocabulary_.kind(id),
                           .strips_left = (matching & kStripsLeft) != 0,
                           .strips_right = (matching & kStripsRight) != 0,
                           .whole_word = (matching & kWholeWord) != 0};
    if ((matching & kNormalized) != 0) {
      pipeline_.normalized_tokens.add(pipeline_.normalize(content), token);
    } else {
      ((matching & kVerbatim) != 0 ? pipeline_.normalized_tokens : pipeline_.raw_tokens).add(content, token);
    }
  }

  void read_pre_tokenizer(const std::string& type, const Json& stage) {
    if ((type == "ByteLevel" || type == "Metaspace") && ++respellings_ > kMostRespellings)
      fail("the tokenizer has over {} ByteLevel or Metaspace stages; get the model again", kMostRespellings);
    constexpr size_t kMostStages = 64;  // each calls the next, on the caller's stack
    if (pipeline_.pre_tokenizers.size() > kMostStages) {
      fail("tokenizer.json has more than {} pre-tokenizers; get the file again", kMostStages);
    }
    const auto add = [&](PreTokenizer pre_tokenizer) { pipeline_.pre_tokenizers.push_back(std::move(pre_tokenizer)); };
    if (type == "Split") {
      add(split(pattern_of(stage), behavior_of(stage), field_or(stage, "invert", false)));
    } else if (type == "ByteLevel") {
      if (stage.at("add_prefix_space")) {
        add(mark_spaces(" ", Prefix::always));
        pipeline_.adds_leading_space = true;
      }
      if (field_or(stage, "use_regex", true)) add(split(Pattern(kGpt2Pattern)));
      add(spell_bytes());
    } else if (type == "Metaspace") {
      const std::string mark = added_text(stage, "replacement", 4);
      add(mark_spaces(mark, prefix_of(stage)));
      if (field_or(stage, "split", true)) add(split(Pattern::literal(mark), Matches::merged_with_next));
    } else if (type == "Digits") {
      add(split(Pattern(stage.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)")));
    } else if (type == "Punctuation") {
      add(split(Pattern(str("[{}]", kPunctuation)), behavior_of(stage)));
    } else if (type == "Whitespace") {
      add(keep_matches(Pattern(str(R"([{0}]+|[^{0}\s]+)", R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})"))));
    } else if (type == "WhitespaceSplit") {
      add(keep_matches(Pattern(R"(\S+)")));
    } else if (type == "CharDelimiterSplit") {
      add(split(Pattern::literal(text_field(stage, "delimiter")), Matches::removed));
    } else if (type == "BertPreTokenizer") {
      add(bert_words());
    } else {
      fail_unsupported("pre-tokenizer", type);
    }
  }

  void read_model(const Json& model) {
    const std::string type = text_field(model, "type");
    if (type == "BPE") {
      read_bpe(model);
    } else if (type == "WordPiece") {
      pipeline_.model = word_piece(vocabulary_, {.unknown = token_spelled(text_field(model, "unk_token")),
                                                 .continuation = text_field(model, "continuing_subword_prefix"),
                                                 .longest_word = integer_of(model.at("max_input_chars_per_word"))});
    } else if (type == "Unigram" || type == "ScoredBPE") {
      Fallback::Options fallback{.bytes = field_or(model, "byte_fallback", false)};
      if (const Json& id = field(model, "unk_id"); !id.is_null()) fallback.unknown = token_with_id(id);
      if (field_or(model, "whole_text", false)) {
        pipeline_.pre_tokenizers.push_back(split_where_no_token_spans(vocabulary_));
      }
      pipeline_.model = (type == "Unigram" ? unigram : scored_bpe)(vocabulary_, fallback);
    } else if (type == "LongestMatch" || type == "CheapestPath") {
      pipeline_.model = (type == "LongestMatch" ? longest_match : cheapest_path)(vocabulary_);
    } else {
      fail_unsupported("model", type);
    }
  }

  void read_bpe(const Json& model) {
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!field_or<std::string>(model, affix, "").empty()) fail_unsupported("BPE setting", affix);
    }
    if (field_or(model, "dropout", 0.0) != 0) fail_unsupported("BPE setting", "dropout");
    Fallback::Options fallback{.fuse_unknown = field_or(model, "fuse_unk", false),
                               .bytes = field_or(model, "byte_fallback", false)};
    if (const Json& name = field(model, "unk_token"); !name.is_null()) {
      fallback.unknown = vocabulary_.find(name.get<std::string>());
    }
    const bool whole_words = field_or(model, "ignore_merges", false);
    if (fallback.bytes && !whole_words) pipeline_.pre_tokenizers.push_back(split_where_no_token_spans(vocabulary_));
    pipeline_.model = ranked_bpe(vocabulary_, description_.merges.rules(), fallback, whole_words);
  }

  /// This alone decides what surrounds a text. Like transformers 5, we then ignore add_bos_token and add_eos_token.
  void read_post_processor(const std::string& type, const Json& stage) {
    std::vector<Token> before;
    std::vector<Token> after;
    if (type == "TemplateProcessing") {
      std::vector<Token>* side = &before;
      for (const Json& part : stage.at("single")) {
        if (part.contains("Sequence")) {
          side = &after;
          continue;
        }
        const Json& special = stage.at("special_tokens").at(text_field(part.at("SpecialToken"), "id"));
        for (const Json& id : special.at("ids")) side->push_back(token_with_id(id));
      }
      if (stage.contains("pair")) read_pair_template(stage);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      before = {token_with_id(stage.at("cls").at(1))};
      after = {token_with_id(stage.at("sep").at(1))};
      const bool typed = type == "BertProcessing";
      pipeline_.pair = {
          {before[0]}, {PairPart::kFirstText}, {after[0]}, {PairPart::kSecondText, typed}, {after[0], typed}};
      if (!typed) pipeline_.pair.insert(pipeline_.pair.begin() + 2, {after[0]});
    } else if (type != "ByteLevel") {  // which changes only offsets
      fail_unsupported("post-processor", type);
    }
    pipeline_.before_text.insert(pipeline_.before_text.begin(), before.begin(), before.end());
    pipeline_.after_text.insert(pipeline_.after_text.end(), after.begin(), after.end());
  }

  void read_pair_template(const Json& stage) {
    pipeline_.pair.clear();
    for (const Json& part : stage.at("pair")) {
      const bool is_text = part.contains("Sequence");
      const Json& entry = part.at(is_text ? "Sequence" : "SpecialToken");
      const std::string name = text_field(entry, "id");
      const bool typed = field_or(entry, "type_id", 0.0) != 0;
      if (is_text) {
        pipeline_.pair.push_back({name == "A" ? PairPart::kFirstText : PairPart::kSecondText, typed});
      } else {
        for (const Json& id : stage.at("special_tokens").at(name).at("ids"))
          pipeline_.pair.push_back({token_with_id(id), typed});
      }
    }
  }

  void read_decoder(const std::string& type, const Json& stage) {
    std::vector<Decoder>& decoders = pipeline_.decoders;
    if (type == "ByteLevel") {
      decoders.push_back(decode_byte_letters());
    } else if (type == "ByteFallback") {
      decoders.push_back(decode_byte_tokens());
    } else if (type == "Replace" && stage.at("pattern").contains("String")) {
      decoders.push_back(decode_mark(text_field(stage.at("pattern"), "String"), added_text(stage, "content")));
    } else if (type == "Metaspace") {
      decoders.push_back(decode_mark(text_field(stage, "replacement")));
      pipeline_.adds_leading_space = prefix_of(stage) != Prefix::never;
    } else if (type == "WordPiece") {
      decoders.push_back(decode_word_pieces(text_field(stage, "prefix"), stage.at("cleanup")));
      pipeline_.adds_leading_space = true;
    } else if (type == "Fuse") {
      fused_ = true;
    } else if (type == "Strip" && fused_ && stage.at("content") == " " && stage.at("start") == 1 &&
               stage.at("stop") == 0) {
      pipeline_.adds_leading_space = true;
    } else {
      fail_unsupported("decoder", type);
    }
  }

  Token token_with_id(const Json& number) {
    const int64_t id = integer_of(number);
    if (++ids_named_ > kMostIdsNamed) fail("the tokenizer puts too many tokens around a text; get the model again");
    if (!vocabulary_.contains(id)) fail("tokenizer.json uses the id {}, which it lacks; get the file again", id);
    return static_cast<Token>(id);
  }

  Token token_spelled(std::string_view spelling) const {
    const std::optional<Token> token = vocabulary_.find(spelling);
    if (!token) fail("tokenizer.json uses the token {:?}, which it lacks; get the file again", spelling);
    return *token;
  }

  const Description& description_;
  Pipeline pipeline_;
  Vocabulary& vocabulary_ = *pipeline_.vocabulary;
  const Json file_;
  int ids_named_ = 0;
  int respellings_ = 0;
  bool fused_ = false;  ///< Later decoders see the whole text, not each token.
};

}  // namespace

Pipeline build_pipeline(const Description& description) {
  return reading_json([&] { return StageReader(description).read(); });
}

}  // namespace inferrel::tokenizers

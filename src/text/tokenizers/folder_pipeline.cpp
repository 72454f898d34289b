#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/pipeline.h"
#include "text/tokenizers/tokenizer_file.h"

namespace inferrel::tokenizers {
namespace {

using Json = nlohmann::json;

[[noreturn]] void fail_unsupported(std::string_view role, std::string_view name) {
  fail("the {} {:?} in tokenizer.json is not supported; use a GGUF file of the model", role, name);
}

/// Null when the key is absent, as these files use either for "not set".
const Json& field(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

template <class T>
T field_or(const Json& object, const char* key, T fallback) {
  const Json& value = field(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

std::string text_field(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

template <class T>
T choose(std::string_view role, std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
  }
  fail_unsupported(role, name);
}

using StageReader = std::function<void(const std::string& type, const Json& stage)>;

/// Visits a component, or the members of a sequence of them, which are listed under `list_key`.
void for_each_stage(const Json& component, const char* list_key, const StageReader& read) {
  if (component.is_null()) return;
  const std::string type = text_field(component, "type");
  if (type != "Sequence") return read(type, component);
  for (const Json& member : component.at(list_key)) for_each_stage(member, list_key, read);
}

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
  if (type == "Prepend") return prepend(text_field(stage, "prepend"));
  if (type == "Replace") return replace(pattern_of(stage), text_field(stage, "content"));
  if (type == "Precompiled") return character_map(decode_base64(text_field(stage, "precompiled_charsmap")));
  if (type != "BertNormalizer") fail_unsupported("normalizer", type);
  const bool lower = stage.at("lowercase");
  return bert_normalizer({.clean = stage.at("clean_text"),
                          .space_ideographs = stage.at("handle_chinese_chars"),
                          .lowercase = lower,
                          .strip_accents = field_or(stage, "strip_accents", lower)});
}

/// Older files leave the model's type out.
std::string type_of_model(const Json& model) {
  if (model.contains("type")) return text_field(model, "type");
  if (model.contains("merges")) return "BPE";
  if (model.at("vocab").is_array()) return "Unigram";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

class FolderReader {
 public:
  explicit FolderReader(const Checkpoint& checkpoint)
      : checkpoint_(checkpoint),
        file_(read_tokenizer_file(checkpoint.folder / "tokenizer.json", vocabulary_, merges_)),
        config_(settings("tokenizer_config.json")),
        token_names_(settings("special_tokens_map.json")) {}

  Pipeline read() && {
    for_each_stage(field(file_, "normalizer"), "normalizers", [&](const std::string& type, const Json& stage) {
      pipeline_.normalizers.push_back(normalizer_of(type, stage));
    });
    read_added_tokens();
    pipeline_.bos = named_token("bos_token");
    pipeline_.eos = named_token("eos_token");
    if (pipeline_.eos) pipeline_.end_tokens = {*pipeline_.eos};

    const auto read_stages = [&](const char* key, const char* list_key, auto reader) {
      for_each_stage(field(file_, key), list_key, std::bind_front(reader, this));
    };
    read_stages("pre_tokenizer", "pretokenizers", &FolderReader::read_pre_tokenizer);
    read_model(file_.at("model"));
    read_stages("post_processor", "processors", &FolderReader::read_post_processor);
    read_stages("decoder", "decoders", &FolderReader::read_decoder);
    if (field(file_, "decoder").is_null()) {
      pipeline_.decoders = {[](std::string& piece, TokenKind) { piece.insert(piece.begin(), ' '); }};
      pipeline_.adds_leading_space = true;
    }
    return std::move(pipeline_);
  }

 private:
  Json settings(std::string_view name) const {
    Json result = Json::parse(checkpoint_.side_file(name).value_or("{}"), nullptr, false);
    if (!result.is_object()) fail("{} is not valid JSON; get the file again", (checkpoint_.folder / name).string());
    return result;
  }

  void read_added_tokens() {
    for (const Json& entry : field(file_, "added_tokens")) add_token(entry.at("id"), entry);
    // Fine-tunes sometimes add their tokens to the settings alone.
    for (const auto& [key, entry] : field(config_, "added_tokens_decoder").items()) {
      int64_t id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      if (!vocabulary_.contains(id) || vocabulary_.kind(static_cast<Token>(id)) == TokenKind::unused)
        add_token(id, entry);
    }
  }

  void add_token(int64_t id, const Json& entry) {
    const std::string content = text_field(entry, "content");
    const bool special =
        field_or(entry, "special", false) || content == token_name("bos_token") || content == token_name("eos_token");
    const TokenKind kind = special ? TokenKind::special : added_token_kind(content);
    if (const std::optional<Token> known = vocabulary_.find(content)) {
      id = *known;
      vocabulary_.set_kind(*known, kind);
    } else {
      vocabulary_.add(id, content, kind);
    }
    const AddedToken token{.token = static_cast<Token>(id),
                           .kind = kind,
                           .strips_left = field_or(entry, "lstrip", false),
                           .strips_right = field_or(entry, "rstrip", false),
                           .whole_word = field_or(entry, "single_word", false)};
    if (field_or(entry, "normalized", !special)) {
      pipeline_.normalized_tokens.add(pipeline_.normalize(content), token);
    } else {
      pipeline_.raw_tokens.add(content, token);
    }
  }

  /// The spelling that the settings give for a role such as "eos_token".
  std::optional<std::string> token_name(const char* role) const {
    const Json& name = field(config_.contains(role) ? config_ : token_names_, role);
    if (name.is_null()) return std::nullopt;
    return name.is_object() ? text_field(name, "content") : name.get<std::string>();
  }

  std::optional<Token> named_token(const char* role) const {
    if (const std::optional<std::string> name = token_name(role)) return vocabulary_.find(*name);
    if (config_.contains(role)) return std::nullopt;
    // The oldest folders leave it to the defaults of a Python class, which config.json repeats.
    const Metadata::Integers ids = checkpoint_.metadata.integers(str("{}_id", role));
    if (ids.empty() || !vocabulary_.contains(ids[0])) return std::nullopt;
    return static_cast<Token>(ids[0]);
  }

  void read_pre_tokenizer(const std::string& type, const Json& stage) {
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
      const std::string mark = text_field(stage, "replacement");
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
    const std::string type = type_of_model(model);
    if (type == "BPE") {
      read_bpe(model);
    } else if (type == "WordPiece") {
      pipeline_.model = word_piece(vocabulary_, {.unknown = token_spelled(text_field(model, "unk_token")),
                                                 .continuation = text_field(model, "continuing_subword_prefix"),
                                                 .longest_word = model.at("max_input_chars_per_word")});
    } else if (type == "Unigram") {
      Fallback::Options fallback{.bytes = field_or(model, "byte_fallback", false)};
      if (const Json& id = field(model, "unk_id"); !id.is_null()) fallback.unknown = token_with_id(id);
      pipeline_.model = unigram(vocabulary_, fallback);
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
    pipeline_.model = ranked_bpe(vocabulary_, merges_.rules(), fallback, whole_words);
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
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      before = {token_with_id(stage.at("cls").at(1))};
      after = {token_with_id(stage.at("sep").at(1))};
    } else if (type != "ByteLevel") {  // which changes only offsets
      fail_unsupported("post-processor", type);
    }
    pipeline_.before_text.insert(pipeline_.before_text.begin(), before.begin(), before.end());
    pipeline_.after_text.insert(pipeline_.after_text.end(), after.begin(), after.end());
  }

  void read_decoder(const std::string& type, const Json& stage) {
    std::vector<Decoder>& decoders = pipeline_.decoders;
    if (type == "ByteLevel") {
      decoders.push_back(decode_byte_letters());
    } else if (type == "ByteFallback") {
      decoders.push_back(decode_byte_tokens());
    } else if (type == "Replace" && stage.at("pattern").contains("String")) {
      decoders.push_back(decode_mark(text_field(stage.at("pattern"), "String"), text_field(stage, "content")));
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

  Token token_with_id(int64_t id) const {
    if (!vocabulary_.contains(id)) fail("tokenizer.json uses the id {}, which it lacks; get the file again", id);
    return static_cast<Token>(id);
  }

  Token token_spelled(std::string_view spelling) const {
    const std::optional<Token> token = vocabulary_.find(spelling);
    if (!token) fail("tokenizer.json uses the token {:?}, which it lacks; get the file again", spelling);
    return *token;
  }

  const Checkpoint& checkpoint_;
  Pipeline pipeline_;
  Vocabulary& vocabulary_ = *pipeline_.vocabulary;
  MergeList merges_;
  const Json file_;
  const Json config_;
  const Json token_names_;
  bool fused_ = false;  ///< Later decoders see the whole text, not each token.
};

}  // namespace

Pipeline read_folder_pipeline(const Checkpoint& checkpoint) {
  try {
    return FolderReader(checkpoint).read();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind.number] cause"
    fail("the tokenizer in {} is malformed: {}; get its files again", checkpoint.folder.string(),
         message.substr(message.find(' ') + 1));
  }
}

}  // namespace inferrel::tokenizers

// These files hold a vocabulary and leave the rest to a Python class. For each class that we know, this writes the
// stages that a tokenizer.json would have. Another class may do anything, and is refused.

#include "text/tokenizers/older_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "base/error.h"
#include "loading/flat_json.h"
#include "loading/model_file.h"
#include "text/tokenizers/escapes.h"
#include "text/tokenizers/sentencepiece_model.h"
#include "text/tokenizers/split_rules.h"

namespace inferrel::tokenizers {
namespace {

namespace fs = std::filesystem;

/// A class's tokens for the roles that a folder does not name.
using Defaults = std::map<std::string, ListedToken>;

ListedToken special(std::string content, unsigned matching = 0) { return {std::move(content), {}, true, matching}; }

Defaults roberta_tokens() {
  return {{"bos", special("<s>")},
          {"eos", special("</s>")},
          {"cls", special("<s>")},
          {"seperator", special("</s>")},
          {"unknown", special("<unk>")},
          {"padding", special("<pad>")},
          {"mask", special("<mask>", kStripsLeft)}};
}

void for_each_line(const fs::path& path, const std::function<void(std::string_view)>& visit) {
  const std::string text = read_model_text(path);
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    if (line.ends_with('\r')) line.remove_suffix(1);
    visit(line);
  }
}

/// The members of a tokenizer.json, as JSON.
struct Stages {
  std::string algorithm;
  std::string model_options{};  ///< Members, each after a comma.
  std::string normalizers{};    ///< The items of a list, as is the next.
  std::string pre_tokenizers{};
  std::string post_processor = "null";
  std::string decoders{};
};

class OlderReader {
 public:
  OlderReader(fs::path path, const FolderSettings& settings) : path_(std::move(path)), settings_(settings) {}

  Description read(Stages (OlderReader::*read_file)()) && {
    const Stages stages = (this->*read_file)();
    result_.algorithm = stages.algorithm;
    result_.stages = str(R"({{"model":{{"type":"{}"{}}},"normalizer":{{"type":"Sequence","normalizers":[{}]}},)"
                         R"("pre_tokenizer":{{"type":"Sequence","pretokenizers":[{}]}},"post_processor":{},)"
                         R"("decoder":{{"type":"Sequence","decoders":[{}]}}}})",
                         stages.algorithm, stages.model_options, stages.normalizers, stages.pre_tokenizers,
                         stages.post_processor, stages.decoders);
    return std::move(result_);
  }

  Stages word_piece() {
    require_family("bert distilbert electra mobilebert squeezebert convbert mpnet nomicbert");
    if (!flag("do_basic_tokenize", true)) fail_unknown();
    for_each_line(path_, [&](std::string_view line) { vocabulary_.add(vocabulary_.size(), line); });
    const bool is_mpnet = is_family("mpnet");
    Defaults defaults = is_mpnet ? roberta_tokens()
                                 : Defaults{{"cls", special("[CLS]")},
                                            {"seperator", special("[SEP]")},
                                            {"padding", special("[PAD]")},
                                            {"mask", special("[MASK]")}};
    defaults["unknown"] = special("[UNK]");
    add_tokens(defaults, true);
    const bool lowercase = flag("do_lower_case", true);
    return {.algorithm = "WordPiece",
            .model_options = str(R"(,"unk_token":{},"continuing_subword_prefix":"##","max_input_chars_per_word":100)",
                                 quote_json(vocabulary_.spelling(role("unknown")))),
            .normalizers = str(R"({{"type":"BertNormalizer","clean_text":true,"handle_chinese_chars":{},)"
                               R"("lowercase":{},"strip_accents":{}}})",
                               flag("tokenize_chinese_chars", true), lowercase, flag("strip_accents", lowercase)),
            .pre_tokenizers = R"({"type":"BertPreTokenizer"})",
            .post_processor = between_cls_and_separator(is_mpnet ? "RobertaProcessing" : "BertProcessing"),
            .decoders = R"({"type":"WordPiece","prefix":"##","cleanup":true})"};
  }

  Stages byte_level() {
    const bool is_roberta = is_family("roberta bart longformer");
    const bool is_qwen = is_family("qwen2");
    if (!is_roberta && !is_qwen) require_family("gpt2 gptneo gptj codegen");
    Metadata ids;
    flatten_json_file(path_, "id", ids);
    for (const auto& entry : ids.entries()) vocabulary_.add(ids.integer(entry.first), entry.first.substr(3));
    for_each_line(file_in(path_.parent_path(), "merges.txt"), [&](std::string_view line) {
      if (!line.empty() && !line.starts_with("#version")) result_.merges.add(MergeRule::parse(line));
    });
    const ListedToken end = special("<|endoftext|>");
    Defaults defaults = is_roberta ? roberta_tokens() : Defaults{{"eos", end}, {"unknown", end}};
    if (!is_qwen) defaults.emplace("bos", end);
    add_tokens(defaults, true);

    Stages stages{.algorithm = "BPE",
                  .pre_tokenizers = str(R"({{"type":"ByteLevel","add_prefix_space":{},"use_regex":{}}})",
                                        flag("add_prefix_space", false), !is_qwen),
                  .post_processor = is_roberta ? between_cls_and_separator("RobertaProcessing") : around(false, false),
                  .decoders = R"({"type":"ByteLevel"})"};
    if (is_qwen) {
      stages.normalizers = R"({"type":"NFC"})";
      stages.pre_tokenizers.insert(
          0, str(R"({{"type":"Split","pattern":{{"Regex":{}}}}},)", quote_json(find_split_rule("qwen2").patterns[0])));
    }
    return stages;
  }

  /// A class that puts the file's ids to use as they are. Many models have one of their own.
  Stages plain_sentencepiece() {
    const bool known = !settings_.names_class || is_family("llama codellama gemma internlm internlm2 internlm3");
    if (!known && !settings_.options.contains("add_bos_token")) fail_unknown();
    Stages stages = sentencepiece(read_sentencepiece_model(path_));
    stages.post_processor = around(true, false);
    return stages;
  }

  Stages t5() {
    require_family("t5 mt5 umt5");
    SentencePieceModel model = read_sentencepiece_model(path_);
    const bool has_extra_ids = std::ranges::any_of(
        model.pieces, [](const SentencePieceModel::Piece& piece) { return piece.spelling.ends_with("<extra_id_0>"); });
    const int64_t extra_ids = has_extra_ids ? 0 : settings_.options.integer("extra_ids", 100);
    for (int64_t index = std::min(extra_ids, kMostTokens); index-- > 0;) {
      model.pieces.push_back({str("<extra_id_{}>", index), 0, TokenType::control});
    }
    Stages stages = sentencepiece(model);
    stages.post_processor = around(false, true);
    return stages;
  }

  /// fairseq has four control tokens in place of the file's three, which moves every id.
  Stages xlm_roberta() {
    require_family("xlmroberta");
    SentencePieceModel model = read_sentencepiece_model(path_);
    model.pieces.erase(model.pieces.begin(), model.pieces.begin() + 3);
    for (const char* name : {"<unk>", "</s>", "<pad>", "<s>"}) {
      model.pieces.insert(model.pieces.begin(), {name, 0, TokenType::control});
    }
    model.pieces.push_back({"<mask>", 0, TokenType::control});
    model.roles = {{"unknown", 3}};
    Stages stages = sentencepiece(model, roberta_tokens());
    stages.post_processor = between_cls_and_separator("RobertaProcessing");
    return stages;
  }

  /// Each line is an id, a Python literal and its length in bytes.
  Stages rwkv() {
    for_each_line(path_, [&](std::string_view line) {
      int64_t id = -1;
      std::from_chars(line.data(), line.data() + line.size(), id);
      const size_t open = line.find_first_of("'\"");
      const size_t close = line.find_last_of("'\"");
      if (open == close || open == 0) fail_line(line);
      vocabulary_.add(id, unescape(line.substr(open + 1, close - open - 1), line[open - 1] == 'b'));
    });
    result_.add({"<s>", 0, true});  // the file leaves out the token that ends a text
    add_tokens({}, false);
    for (const char* name : {"bos", "eos"}) result_.roles.emplace(name, 0);
    return {.algorithm = "LongestMatch"};
  }

  /// Each line is a JSON list: a spelling, a score and a type.
  Stages plamo() {
    for_each_line(path_, [&](std::string_view line) {
      if (line.empty()) return;
      Metadata entry;
      flatten_json(line, path_.string(), "item", entry);
      if (!entry.contains("item.1")) fail_line(line);
      const std::string spelling = entry.string("item.0");
      const std::string type = entry.string("item.2", "NORMAL");
      vocabulary_.add(vocabulary_.size(), spelling, TokenKind::normal, entry.number("item.1"));
      if (type == "UNKNOWN" || type == "CONTROL" || (spelling.starts_with("<|plamo:") && spelling.ends_with("|>"))) {
        result_.add(special(spelling));
      }
    });
    add_tokens({{"bos", special("<|plamo:bos|>")}, {"eos", special("<|plamo:eos|>")}}, false);
    return {
        .algorithm = "CheapestPath", .post_processor = around(true, false), .decoders = R"({"type":"ByteFallback"})"};
  }

 private:
  Stages sentencepiece(const SentencePieceModel& model, Defaults defaults = {}) {
    for (const auto& [spelling, score, type] : model.pieces) {
      vocabulary_.add(vocabulary_.size(), spelling, type == TokenType::unused ? TokenKind::unused : TokenKind::normal,
                      score);
      if (type == TokenType::control || type == TokenType::unknown) result_.add(special(spelling));
      if (type == TokenType::user_defined) result_.add({.content = spelling, .matching = kVerbatim});
    }
    for (const auto& [name, id] : model.roles) {
      if (vocabulary_.contains(id)) defaults.emplace(name, special(std::string(vocabulary_.spelling(id))));
    }
    add_tokens(defaults, false);
    // The model's own, whatever the settings call unknown.
    const Token unknown = model.roles.at("unknown");
    result_.character_map = model.character_map;

    const bool leading_space = flag("add_prefix_space", model.adds_leading_space);
    const bool after_each_added_token = flag("legacy", true);
    Stages stages{
        .algorithm = model.is_bpe ? "ScoredBPE" : "Unigram",
        .model_options = str(R"(,"unk_id":{},"byte_fallback":{},"whole_text":true)", unknown, model.byte_fallback),
        .normalizers = R"({"type":"Precompiled"},)"};
    if (model.removes_extra_spaces) {
      stages.normalizers += R"({"type":"Replace","pattern":{"Regex":"\\A +| (?= )| \\z"},"content":""},)";
    }
    if (leading_space && after_each_added_token) stages.normalizers += R"({"type":"Prepend","prepend":"▁"},)";
    stages.normalizers += R"({"type":"Replace","pattern":{"String":" "},"content":"▁"})";
    const auto metaspace = [](bool first) {
      return str(R"({{"type":"Metaspace","replacement":"▁","split":false,"prepend_scheme":"{}"}})",
                 first ? "first" : "never");
    };
    if (leading_space && !after_each_added_token) stages.pre_tokenizers = metaspace(true);
    stages.decoders = metaspace(leading_space) + R"(,{"type":"ByteFallback"})";
    return stages;
  }

  /// Adds the tokens that the settings list or name. Only some classes look for them in the normalized text.
  void add_tokens(Defaults named, bool normalizes) {
    for (const auto& [name, token] : settings_.named) {
      if (!token) named.erase(name);
      // A bare name keeps the class's way of matching.
      if (token && (token->matching != 0 || named[name].content != token->content)) named[name] = *token;
    }
    std::set<Token> listed;
    const auto add = [&](ListedToken token) {
      if (!normalizes) token.matching &= ~kNormalized;
      return *listed.insert(result_.add(token)).first;
    };
    const auto add_special = [&](const ListedToken& token) {
      const std::optional<Token> known = vocabulary_.find(token.content);
      if (!known || !listed.contains(*known)) return add(token);
      vocabulary_.set_kind(*known, TokenKind::special);
      return *known;
    };
    std::ranges::for_each(settings_.added, add);
    for (const auto& [name, token] : named) result_.roles[name] = add_special(token);
    for (const std::string& content : settings_.further_special) add_special(special(content));
  }

  /// BOS before a text and EOS after it, as far as the settings or else the class ask for them.
  std::string around(bool adds_bos, bool adds_eos) const {
    std::string tokens;
    const auto part = [&](const std::string& name, bool usual) {
      const std::optional<Token> token = result_.role(name);
      if (!token || !flag(str("add_{}_token", name), usual)) return std::string();
      tokens += str(R"({}"{}":{{"ids":[{}]}})", tokens.empty() ? "" : ",", name, *token);
      return str(R"({{"SpecialToken":{{"id":"{}","type_id":0}}}})", name);
    };
    const std::string bos = part("bos", adds_bos);
    const std::string eos = part("eos", adds_eos);
    const auto text = [&](char id) {
      return str(R"({}{}{{"Sequence":{{"id":"{}","type_id":0}}}}{}{})", bos, bos.empty() ? "" : ",", id,
                 eos.empty() ? "" : ",", eos);
    };
    return str(R"({{"type":"TemplateProcessing","single":[{0}],"pair":[{0},{1}],"special_tokens":{{{2}}}}})", text('A'),
               text('B'), tokens);
  }

  std::string between_cls_and_separator(std::string_view type) const {
    return str(R"({{"type":"{}","cls":["",{}],"sep":["",{}]}})", type, role("cls"), role("seperator"));
  }

  Token role(const std::string& name) const {
    const std::optional<Token> token = result_.role(name);
    if (!token) fail("the settings beside {} name no {} token; add the model's tokenizer.json", path_.string(), name);
    return *token;
  }

  bool flag(std::string_view name, bool fallback) const { return settings_.options.flag(name, fallback); }

  bool is_family(std::string_view names) const { return has_word(names, settings_.family); }

  void require_family(std::string_view names) const {
    if (!is_family(names)) fail_unknown();
  }

  [[noreturn]] void fail_unknown() const {
    fail("how the tokenizer {:?} uses {} is not known; add a tokenizer.json, as AutoTokenizer's save_pretrained does",
         settings_.family, path_.string());
  }

  [[noreturn]] void fail_line(std::string_view line) const {
    fail("{} has the malformed line {:?}; get the file again", path_.string(), line.substr(0, 60));
  }

  fs::path path_;
  const FolderSettings& settings_;
  Description result_;
  Vocabulary& vocabulary_ = result_.vocabulary;
};

}  // namespace

std::optional<Description> read_older_files(const Checkpoint& checkpoint, const FolderSettings& settings) {
  constexpr std::array<std::pair<const char*, Stages (OlderReader::*)()>, 7> kReaders{{
      {"tokenizer.jsonl", &OlderReader::plamo},
      {"rwkv_vocab_v20230424.txt", &OlderReader::rwkv},
      {"tokenizer.model", &OlderReader::plain_sentencepiece},
      {"spiece.model", &OlderReader::t5},
      {"sentencepiece.bpe.model", &OlderReader::xlm_roberta},
      {"vocab.txt", &OlderReader::word_piece},
      {"vocab.json", &OlderReader::byte_level},
  }};
  for (const auto& [name, read_file] : kReaders) {
    if (fs::exists(checkpoint.folder / name))
      return OlderReader(file_in(checkpoint.folder, name), settings).read(read_file);
  }
  return {};
}

}  // namespace inferrel::tokenizers

#include "text/tokenizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <random>

#include "support/errors.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/split_rules.h"

namespace inferrel {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

enum Type : int64_t { normal = 1, unknown, control, user_defined, unused, byte };

/// The keys of a GGUF file, built up token by token.
class Gguf {
 public:
  explicit Gguf(const char* model) { set("model", std::string(model)); }

  /// Earlier tokens score higher.
  Gguf& add(Type type, const Metadata::Strings& spellings) {
    for (const std::string& spelling : spellings) {
      spellings_.push_back(spelling);
      types_.push_back(type);
      scores_.push_back(-static_cast<double>(scores_.size()));
    }
    return set("tokens", spellings_).set("token_type", types_).set("scores", scores_);
  }

  Gguf& set(std::string_view name, Metadata::Value value) {
    checkpoint_.metadata.set(str("tokenizer.ggml.{}", name), std::move(value));
    return *this;
  }

  Tokenizer open() const { return Tokenizer(checkpoint_); }

 private:
  Checkpoint checkpoint_;
  Metadata::Strings spellings_;
  Metadata::Integers types_;
  Metadata::Numbers scores_;
};

Gguf sentencepiece(const char* model = "llama") {
  Metadata::Strings bytes;
  for (int value = 0; value < 256; ++value) bytes.push_back(str("<0x{:02X}>", value));
  Gguf file(model);
  file.add(unknown, {"<unk>"}).add(control, {"<s>", "</s>"}).add(byte, bytes);
  return file.add(normal, {"▁H", "▁Hi", "<s", "qq", "▁▁", "▁", "H", "i", "<", ">", "s", "q"});
}

Gguf byte_level(const std::string& rule = "qwen2") {
  Metadata::Strings letters(256);
  for (int value = 0; value < 256; ++value)
    tokenizers::append_character(letters[value], tokenizers::byte_to_letter(value));
  Gguf file("gpt2");
  return file.set("pre", rule).add(normal, letters).add(normal, {"Hi"}).set("merges", Metadata::Strings{"H i"});
}

std::vector<std::string_view> spell(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  std::vector<std::string_view> spellings;
  for (const Token token : tokens) spellings.push_back(tokenizer.spelling(token));
  return spellings;
}

std::vector<std::string_view> split(const Tokenizer& tokenizer, const MarkedText& text, EncodeOptions options = {}) {
  return spell(tokenizer, tokenizer.encode(text, options));
}

TEST(Tokenizer, AddsOneBosAndNeverASecond) {
  const Tokenizer tokenizer = sentencepiece().open();
  EXPECT_THAT(split(tokenizer, {"Hi"}), ElementsAre("<s>", "▁Hi"));
  EXPECT_THAT(split(tokenizer, {"<s>Hi"}), ElementsAre("<s>", "▁Hi"));
  EXPECT_THAT(split(tokenizer, {""}), ElementsAre("<s>"));
  EXPECT_THAT(split(tokenizer, {"Hi"}, {.add_special = false}), ElementsAre("▁Hi"));
}

TEST(Tokenizer, AddsNoBosForAModelThatUsesNone) {
  EXPECT_THAT(split(sentencepiece().set("add_bos_token", false).open(), {""}), ElementsAre());
  const Tokenizer tokenizer = byte_level().add(control, {"<|endoftext|>"}).set("bos_token_id", int64_t{257}).open();
  EXPECT_THAT(split(tokenizer, {"Hi"}), ElementsAre("Hi"));
}

TEST(Tokenizer, MergesNeverMakeAControlToken) {
  const Tokenizer tokenizer = sentencepiece().open();
  EXPECT_THAT(split(tokenizer, {"<s>", {{0, 3}}}), ElementsAre("<s>", "▁", "<s", ">"));
  EXPECT_THAT(split(tokenizer, {"<s>"}, {.parse_special = false}), ElementsAre("<s>", "▁", "<s", ">"));
}

TEST(Tokenizer, OnlyOrdinaryAddedTokensMatchInAMessage) {
  const Tokenizer tokenizer = byte_level().add(control, {"<|e|>"}).add(user_defined, {"<t>", "<td>", "  "}).open();
  const std::string text = "<|e|><t><td>  ";
  EXPECT_THAT(split(tokenizer, {text}), ElementsAre("<|e|>", "<t>", "<td>", "  "));
  EXPECT_THAT(split(tokenizer, {text, {{0, text.size()}}}),
              ElementsAre("<", "|", "e", "|", ">", "<", "t", ">", "<td>", "  "));
}

TEST(Tokenizer, OneLiteralByteForbidsAControlTokenAndANeighbourDoesNot) {
  const Tokenizer tokenizer = byte_level().add(control, {"<e>"}).open();
  EXPECT_THAT(split(tokenizer, {"a<e>b", {{0, 1}, {2, 2}, {4, 5}}}), ElementsAre("a", "<e>", "b"));
  EXPECT_THAT(split(tokenizer, {"a<e>b", {{0, 2}}}), Not(Contains("<e>")));
  EXPECT_THAT(split(tokenizer, {"a<e>b", {{3, 5}}}), Not(Contains("<e>")));
  EXPECT_THAT(split(tokenizer, {"Hi", {{1, 2}}}), ElementsAre("Hi"));
}

TEST(Tokenizer, PiecesAreTheBytesThatATokenAdds) {
  const Tokenizer tokenizer = sentencepiece().add(user_defined, {"</think>"}).add(unused, {"[PAD9]"}).open();
  const auto piece = [&](std::string_view spelling, bool at_start = false) {
    return tokenizer.piece(tokenizer.find(spelling).value_or(-1), at_start);
  };
  EXPECT_EQ(piece("▁Hi"), " Hi");
  EXPECT_EQ(piece("▁Hi", true), "Hi");
  EXPECT_EQ(piece("<0xF0>"), "\xF0");
  EXPECT_EQ(piece("</think>"), "</think>");
  EXPECT_THAT((std::vector{piece("</s>"), piece("[PAD9]"), tokenizer.piece(-1), tokenizer.piece(tokenizer.size())}),
              Each(""));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(" Hi ñ語🦉")), " Hi ñ語🦉");
}

TEST(Tokenizer, TheTurnMarkersOfPhi3TakeTheSpaceAfterThem) {
  const Tokenizer tokenizer = sentencepiece().add(control, {"<|user|>", "<|placeholder1|>"}).open();
  EXPECT_THAT(split(tokenizer, {"<|user|>\nHi"}), ElementsAre("<s>", "<|user|>", "▁Hi"));
}

TEST(Tokenizer, EndTokensIncludeThoseThatEndATurnByConvention) {
  Gguf file = byte_level().add(control, {"<a>", "<b>", "<c>", "<|im_start|>", "<|end|>"});
  file.add(normal, {"<|im_end|>"}).add(user_defined, {"</s>"});
  file.set("eos_token_id", int64_t{257}).set("eot_token_id", int64_t{258}).set("eom_token_id", int64_t{259});
  const Tokenizer tokenizer = file.open();
  EXPECT_THAT(spell(tokenizer, tokenizer.end_tokens()),
              UnorderedElementsAre("<a>", "<b>", "<c>", "<|end|>", "<|im_end|>"));
  EXPECT_THAT(split(tokenizer, {"<|im_end|>"}), ElementsAre("<|im_end|>"));

  const Tokenizer several_messages = file.add(control, {"<|return|>"}).open();
  EXPECT_THAT(spell(several_messages, several_messages.end_tokens()), Not(Contains("<|end|>")));
}

TEST(Tokenizer, InvalidBytesReadAsReplacementCharacters) {
  const std::vector<std::string> parts = {"\xFF", "\xE8\xAA", "\x80", "\xC0\xAF", "\xED\xA0\x80",
                                          "語",   " ",        "<s>",  "H"};
  for (const Gguf& file : {byte_level(), sentencepiece(), sentencepiece("t5").set("add_eos_token", false)}) {
    const Tokenizer tokenizer = file.open();
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("H\xFFi\xE8")), "H\uFFFDi\uFFFD");
    const size_t count = parts.size();
    for (size_t triple = 0; triple < count * count * count; ++triple) {
      const std::string text = parts[triple % count] + parts[triple / count % count] + parts[triple / count / count];
      EXPECT_EQ(tokenizer.encode(text), tokenizer.encode(tokenizers::valid_utf8(text)));
    }
  }
}

/// A million repeats must come back whole, on a small stack, and in a time that only a quadratic step would pass.
void expect_long_runs_pass(const Gguf& file) {
  const Tokenizer tokenizer = file.open();
  const auto check = [](void* argument) -> void* {
    const auto& shared = *static_cast<const Tokenizer*>(argument);
    for (const char* character : {"q", " ", "\n", "=", "7", "語"}) {
      const std::string text = tokenizers::replace_all(std::string(1'000'000, '.'), ".", character);
      const std::clock_t start = std::clock();
      const std::vector<Token> tokens = shared.encode(text);
      EXPECT_LT(std::clock() - start, 3 * CLOCKS_PER_SEC) << character;
      EXPECT_TRUE(shared.decode(tokens) == text) << character;
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, check, const_cast<Tokenizer*>(&tokenizer)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Tokenizer, LongRunsPassEverySplitRule) {
  std::vector<std::vector<std::string>> done;
  for (const tokenizers::SplitRule& rule : tokenizers::split_rules()) {
    if (rule.alphabet != tokenizers::Alphabet::bytes || std::ranges::count(done, rule.patterns) > 0) continue;
    done.push_back(rule.patterns);
    const std::string name(rule.name());
    SCOPED_TRACE(name);
    expect_long_runs_pass(byte_level(name));
  }
}

TEST(Tokenizer, LongRunsPassSentencePiece) {
  expect_long_runs_pass(sentencepiece());
  expect_long_runs_pass(sentencepiece("t5"));
  expect_long_runs_pass(sentencepiece("plamo2"));
}

TEST(Tokenizer, NamesWhatIsWrongWithAGgufFile) {
  const auto opening = [](const Gguf& file) { return [file] { file.open(); }; };
  EXPECT_THAT([] { Tokenizer{Checkpoint{}}; }, fails_with("has no tokenizer"));
  EXPECT_THAT(opening(Gguf("none")), fails_with("has no tokenizer"));
  EXPECT_THAT(opening(Gguf("morse")), fails_with("morse", "not supported"));
  EXPECT_THAT(opening(Gguf("llama")), fails_with("tokenizer.ggml.tokens"));
  EXPECT_THAT(opening(byte_level("")), fails_with("tokenizer.ggml.pre"));
  EXPECT_THAT(opening(byte_level("qwen")), fails_with("\"qwen\"", "not supported"));
  EXPECT_THAT(opening(byte_level().set("merges", Metadata::Strings{"Hi"})), fails_with("\"Hi\" is not a pair"));
  EXPECT_THAT(opening(sentencepiece().set("eos_token_id", int64_t{999})), fails_with("eos_token_id is 999"));
  EXPECT_THAT(opening(sentencepiece().set("scores", Metadata::Numbers{1})), fails_with("scores has 1 entries"));
  const auto with_map = [](Metadata::Integers map) { return sentencepiece("t5").set("precompiled_charsmap", map); };
  EXPECT_THAT(opening(with_map({8, 0, 0, 0, 0})), fails_with("character map is damaged"));
  EXPECT_THAT([&] { with_map({4, 0, 0, 0, 0, 0, 0, 127}).open().encode("Hi"); },
              fails_with("character map is damaged"));
}

class TokenizerFolder : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(checkpoint.folder); }
  void TearDown() override { std::filesystem::remove_all(checkpoint.folder); }

  void write(const char* name, std::string_view text) const { std::ofstream(checkpoint.folder / name) << text; }

  /// `fields` come last, and so replace those of a small BPE tokenizer.
  Tokenizer open(std::string_view fields = R"("version":"1.0")") const {
    write("tokenizer.json", str(R"({{"model":{{"vocab":{{"<s>":0,"</s>":1,"a":2}},"merges":[]}},{}}})", fields));
    return Tokenizer(checkpoint);
  }

  auto opening(const std::string& fields) const {
    return [this, fields] { open(fields); };
  }

  Checkpoint checkpoint{.path = {},
                        .metadata = {},
                        .tensors = {},
                        .folder = ::testing::TempDir() + str("tokenizer-{}", std::random_device()())};
};

TEST_F(TokenizerFolder, TakesNamedTokensFromTheFirstFileThatHasThem) {
  checkpoint.metadata.set("bos_token_id", int64_t{1});
  checkpoint.metadata.set("eos_token_id", int64_t{0});
  EXPECT_EQ(open().bos(), 1);
  write("special_tokens_map.json", R"({"bos_token":"<s>","eos_token":{"content":"</s>"}})");
  EXPECT_EQ(open().bos(), 0);
  write("tokenizer_config.json", R"({"bos_token":null})");
  const Tokenizer tokenizer = open();
  EXPECT_EQ(tokenizer.bos(), std::nullopt);
  EXPECT_THAT(spell(tokenizer, tokenizer.end_tokens()), ElementsAre("</s>"));
}

TEST_F(TokenizerFolder, TakesAddedTokensFromTheSettingsToo) {
  write("tokenizer_config.json", R"({"added_tokens_decoder":{"3":{"content":"<|end|>","special":true}}})");
  EXPECT_THAT(open().encode("a<|end|>"), ElementsAre(2, 3));
}

TEST_F(TokenizerFolder, NamesWhatItDoesNotSupport) {
  EXPECT_THAT(opening(R"("normalizer":{"type":"Nmt"})"), fails_with("normalizer \"Nmt\""));
  EXPECT_THAT(opening(R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"UnicodeScripts"}]})"),
              fails_with("pre-tokenizer \"UnicodeScripts\""));
  EXPECT_THAT(opening(R"("model":{"type":"WordLevel"})"), fails_with("model \"WordLevel\""));
  EXPECT_THAT(opening(R"("model":{"type":"BPE","end_of_word_suffix":"</w>"})"), fails_with("end_of_word_suffix"));
  EXPECT_THAT(opening(R"("post_processor":{"type":"Other"})"), fails_with("post-processor \"Other\""));
  EXPECT_THAT(opening(R"("decoder":{"type":"CTC"})"), fails_with("decoder \"CTC\""));
}

TEST_F(TokenizerFolder, RefusesAnOlderFileThatItCannotBeSureOf) {
  const auto reading = [&] { Tokenizer{checkpoint}; };
  write("vocab.txt", "[UNK]\na\n");
  write("tokenizer_config.json", R"({"tokenizer_class":"BertJapaneseTokenizer"})");
  EXPECT_THAT(reading, fails_with("bertjapanese", "vocab.txt", "not known"));
  write("tokenizer_config.json", "{}");
  // Another format under the same name, a field longer than the file, and a file cut between two fields.
  for (const char* bytes : {"IQ== 0\nIg== 1\n", "\n\x7F\n", "\n\3\n\1a\n\3\n\1b\n\3\n\1c"}) {
    write("tokenizer.model", bytes);
    EXPECT_THAT(reading, fails_with("not a SentencePiece model"));
  }
  write("rwkv_vocab_v20230424.txt", "1 '\\xZ' 1\n");
  EXPECT_THAT(reading, fails_with("malformed escape"));
}

TEST_F(TokenizerFolder, NamesWhatIsDamaged) {
  EXPECT_THAT([&] { Tokenizer{checkpoint}; }, fails_with("has no tokenizer.json"));
  EXPECT_THAT(opening(R"("cut":)"), fails_with("tokenizer.json is not valid JSON"));
  EXPECT_THAT(opening(R"("deep":)" + std::string(100'000, '[')), fails_with("nested too deeply"));
  EXPECT_THAT(opening(R"("normalizer":{"type":"Prepend"})"), fails_with("malformed", "'prepend' not found"));
  EXPECT_THAT(opening(R"("model":{"vocab":{"b":-1}})"), fails_with("the id -1"));
  EXPECT_THAT(opening(R"("model":{"vocab":{"b":4000000000}})"), fails_with("the id 4000000000"));
  EXPECT_THAT(opening(R"("model":{"vocab":[["b"]]})"), fails_with("malformed entry in model.vocab"));
  EXPECT_THAT(opening(R"("model":{"merges":[["a",1]]})"), fails_with("malformed entry in model.merges"));
  EXPECT_THAT(opening(R"("post_processor":{"type":"BertProcessing","cls":["x",9]})"), fails_with("the id 9"));
  EXPECT_THAT(opening(R"("pre_tokenizer":{"type":"Split","pattern":{"Regex":"(a"}})"), fails_with("pattern \"(a\""));
  const std::string stages = tokenizers::replace_all(std::string(99, '.'), ".", R"({"type":"Whitespace"},)");
  EXPECT_THAT(opening(R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[)" + stages + "null]}"),
              fails_with("more than 64 pre-tokenizers"));
  write("tokenizer_config.json", "{");
  EXPECT_THAT([&] { open(); }, fails_with("tokenizer_config.json is not valid JSON"));
}

}  // namespace
}  // namespace inferrel

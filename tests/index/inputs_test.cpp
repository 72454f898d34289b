#include "index/file_embedder.h"
#include "index/passages.h"
#include "index/tagger.h"
#include "support/errors.h"
#include "support/random.h"
#include "text/tokenizers/characters.h"

namespace inferrel {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

TEST(Passages, EndBetweenParagraphsThenSentencesThenWords) {
  const auto any = [](std::string_view) { return true; };
  EXPECT_THAT(split_passages("\nOne is here.\n\nTwo. Three is\nthere. Four goes on and on and on and on\n", 26, any),
              ElementsAre(FieldsAre("One is here.", 2, 2), FieldsAre("Two. Three is\nthere.", 4, 5),
                          FieldsAre("Four goes on and on and", 5, 5), FieldsAre("on and on", 5, 5)));
  EXPECT_THAT(split_passages(" \n\u3000", 26, any), ElementsAre());
  EXPECT_THAT([] { split_passages("東京", 26, [](std::string_view) { return false; }); }, fails_with("too short"));
}

TEST(Passages, KeepEveryCharacterWholeAndFit) {
  const std::string_view pieces[] = {"a", "word", " ", "\n", "\n\n", ". ", "東", "。", "🎵", "\u00A0"};
  const auto without_spaces = [](std::string text) {
    for (const char* space : {" ", "\n", "\u00A0"}) text = tokenizers::replace_all(text, space, "");
    return text;
  };
  Random random;
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (int64_t count = random.between(0, 200); count > 0; --count) text += pieces[random.between(0, 9)];
    const size_t room = random.between(4, 50);
    std::string joined;
    for (const Passage& passage :
         split_passages(text, 40, [&](std::string_view part) { return part.size() <= room; })) {
      ASSERT_LE(passage.text.size(), std::min<size_t>(room, 40));
      ASSERT_EQ(tokenizers::valid_utf8(passage.text), passage.text);
      ASSERT_EQ(passage.first_line, 1 + std::count<const char*>(&text.front(), &passage.text.front(), '\n'));
      joined += passage.text;
    }
    ASSERT_EQ(without_spaces(joined), without_spaces(text));
  }
}

TEST(Labels, AsPeopleSaveThem) {
  for (const char* text :
       {"jazz\nslow, sad\n7\" single", "jazz\r\n\r\nslow, sad \r\n\t7\" single\r\n",
        "jazz\rslow, sad\u00A0\r7\" single\r", "jazz,,\n,,\n\"slow, sad\",,\n\"7\"\" single\",,\n"}) {
    EXPECT_THAT(parse_labels(text, "labels.txt"), ElementsAre("jazz", "slow, sad", "7\" single")) << text;
  }
  EXPECT_THAT(parse_labels("sep=;\n# moods\n\"slow, sad\";\n", "labels.csv"), ElementsAre("slow, sad"));
  EXPECT_THAT(parse_labels("cafe\u0301\u00A0music", "labels.txt"), ElementsAre("caf\u00E9 music"));
}

TEST(Labels, SeveralOnALineAreRefused) {
  EXPECT_THAT([] { parse_labels("jazz, rock, pop\n", "labels.txt"); }, fails_with("line 1 of labels.txt"));
  EXPECT_THAT([] { parse_labels("jazz\n2;rock\n", "labels.CSV"); }, fails_with("line 2"));
  EXPECT_THAT([] { parse_labels("jazz\n\"2\",\"rock\"\n", "labels.csv"); }, fails_with("line 2"));
  EXPECT_THAT([] { parse_labels("jazz\n2\trock\n", "labels.txt"); }, fails_with("line 2"));
  EXPECT_THAT([] { parse_labels("[\n\"jazz\"\n]", "labels.json"); }, fails_with("not plain text"));
  EXPECT_THAT([] { parse_labels("\"heavy\nmetal\"", "labels.csv"); }, fails_with("line 1", "quote"));
  EXPECT_THAT([] { parse_labels("\n \n", "labels.txt"); }, fails_with("no labels"));
}

// Every stored index of recordings depends on them.
TEST(Fingerprint, ItsSoundsNeverChange) {
  const auto sounds = fingerprint_sounds(24000);
  ASSERT_EQ(sounds[0].size(), 48000);
  EXPECT_NEAR(sounds[0][47999], -0.0204687, 1e-6);
  EXPECT_NEAR(sounds[1][7001], -0.2049963, 1e-6);
}

}  // namespace
}  // namespace inferrel

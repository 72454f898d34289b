#include "text/text_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace inferrel {
namespace {

using Strings = std::vector<std::string>;

/// Everything that a stream gives for these pieces.
std::string streamed(const Strings& pieces, const Strings& stops = {}) {
  TextStream stream(stops);
  std::string text;
  for (const std::string& piece : pieces) text += stream.push(piece);
  return text + stream.finish();
}

std::string random_text(std::mt19937& random, const Strings& alphabet, size_t most) {
  std::string text;
  for (size_t count = 1 + random() % most; count > 0; --count) text += alphabet[random() % alphabet.size()];
  return text;
}

Strings cut_at_random(std::mt19937& random, const std::string& bytes) {
  Strings pieces;
  for (size_t at = 0; at < bytes.size(); at += pieces.back().size()) pieces.push_back(bytes.substr(at, random() % 5));
  return pieces;
}

/// The definition: the text before the stop string that ends first, the longest if several end together.
std::string before_first_stop(const std::string& text, const Strings& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST(TextStream, HoldsACharacterUntilItIsWhole) {
  TextStream stream;
  Strings chunks;
  for (const char byte : std::string("ñ語🦉")) chunks.push_back(stream.push({&byte, 1}));
  EXPECT_EQ(chunks, (Strings{"", "ñ", "", "", "語", "", "", "", "🦉"}));
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, ReplacesOnlyBrokenBytesAsPythonDoes) {
  EXPECT_EQ(streamed({"ñ語\xF0\x9F\xA6"}), "ñ語\uFFFD");
  EXPECT_EQ(streamed({"ñ\xFF語"}), "ñ\uFFFD語");
  EXPECT_EQ(streamed({"\xE8\xAA", "x\xE8\xAA語"}), "\uFFFDx\uFFFD語");
  EXPECT_EQ(streamed({"\xC0\xAF"}), "\uFFFD\uFFFD");                      // Overlong.
  EXPECT_EQ(streamed({"\xE0\x80\x80"}), "\uFFFD\uFFFD\uFFFD");            // Overlong.
  EXPECT_EQ(streamed({"\xED\xA0\x80"}), "\uFFFD\uFFFD\uFFFD");            // A surrogate.
  EXPECT_EQ(streamed({"\xF4\x90\x80\x80"}), "\uFFFD\uFFFD\uFFFD\uFFFD");  // Past the last code point.
  const std::string extremes("\0\uD7FF\uFFFF\U0010FFFF", 11);
  EXPECT_EQ(streamed({extremes}), extremes);
}

TEST(TextStream, EndsBeforeAStopStringThatSpansPieces) {
  TextStream stream({"een bl"});
  EXPECT_EQ(stream.push("red"), "red");
  EXPECT_EQ(stream.push(" green"), " gr");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.push(" blue\xF0"), "");
  EXPECT_TRUE(stream.stopped());
  EXPECT_EQ(stream.push("more"), "");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, SendsTheHeldTailOnce) {
  TextStream stream({"blue!"});
  EXPECT_EQ(stream.push("red green blue"), "red green ");
  EXPECT_EQ(stream.finish(), "blue");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, IgnoresStopStringsThatAreEmptyOrHalfACharacter) { EXPECT_EQ(streamed({"añb"}, {"", "\xB1"}), "añb"); }

TEST(TextStream, GivesTheSameValidTextHoweverTheBytesAreCut) {
  const Strings alphabet = {"a", "a", "b", "b", "ñ", "語", "🦉", "\xFF", "\x80", "\xF0\x9F", "\xED"};
  std::mt19937 random(17);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  for (int round = 0; round < 3000; ++round) {
    const std::string bytes = random_text(random, alphabet, 30);
    Strings stops(random() % 4);
    for (std::string& stop : stops) stop = random_text(random, {"a", "b", "a", "b", "語", "\uFFFD"}, 5);

    TextStream stream(stops);
    std::string text;
    for (const std::string& piece : cut_at_random(random, bytes)) {
      const std::string chunk = stream.push(piece);
      ASSERT_EQ(streamed({chunk}), chunk) << "not valid UTF-8 in round " << round;
      text += chunk;
    }
    text += stream.finish();

    const std::string whole = streamed({bytes});
    ASSERT_EQ(text, before_first_stop(whole, stops)) << "round " << round;
    ASSERT_EQ(stream.stopped(), text != whole) << "round " << round;
  }
}

TEST(TextStream, KeepsUpWithALongStopStringThatAlmostMatches) {
  constexpr size_t kSize = 500'000;  // Work that grew with its square would take hours.
  TextStream stream({std::string(kSize, 'a') + 'b'});
  size_t released = 0;
  for (size_t i = 0; i < 2 * kSize; ++i) released += stream.push("a").size();
  EXPECT_EQ(released, kSize);
  EXPECT_EQ(stream.push("b"), "");
  EXPECT_TRUE(stream.stopped());
}

}  // namespace
}  // namespace inferrel

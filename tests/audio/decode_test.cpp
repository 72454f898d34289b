#include "audio/decode.h"

#include <fstream>
#include <numbers>
#include <random>
#include <sndfile.hh>

#include "audio/resample.h"
#include "base/file.h"
#include "base/platform.h"
#include "support/errors.h"
#include "support/system.h"

namespace inferrel {
namespace {

using Samples = std::vector<float>;

constexpr int kWav = SF_FORMAT_WAV | SF_FORMAT_PCM_16;
constexpr int kFloatWav = SF_FORMAT_WAV | SF_FORMAT_FLOAT;
constexpr int kFlac = SF_FORMAT_FLAC | SF_FORMAT_PCM_24;
constexpr int kMp3 = SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III;
constexpr int kVorbis = SF_FORMAT_OGG | SF_FORMAT_VORBIS;
constexpr int kOpus = SF_FORMAT_OGG | SF_FORMAT_OPUS;

Samples tone(double hertz, int rate, double seconds) {
  Samples samples(std::lround(rate * seconds));
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = 0.4 * std::sin(2 * std::numbers::pi * hertz * i / rate);
  return samples;
}

Samples noise(size_t count) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat
  Samples samples(count);
  for (float& sample : samples) sample = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
  return samples;
}

/// The channels differ, and their mean is `mono`.
std::string encoded(const Samples& mono, int format, int rate, int channels = 1) {
  const std::string path = unused_path("decode_test");
  {
    SndfileHandle file(path, SFM_WRITE, format, channels, rate);
    Samples frames;
    for (const float sample : mono) {
      for (int channel = 0; channel < channels; ++channel) frames.push_back(sample * (2 * channel + 1) / channels);
    }
    EXPECT_EQ(file.writef(frames.data(), std::ssize(mono)), std::ssize(mono)) << file.strError();
  }
  std::string bytes = File(path).read_up_to(0, INT64_MAX);
  std::filesystem::remove(path);
  return bytes;
}

/// The root of the mean square, away from the ends, where filters ring.
double distance(const Samples& first, const Samples& second) {
  constexpr size_t kMargin = 1000;
  const size_t end = std::min(first.size(), second.size()) - kMargin;
  double sum = 0;
  for (size_t i = kMargin; i < end; ++i) sum += std::pow(first[i] - second[i], 2);
  return std::sqrt(sum / (end - kMargin));
}

TEST(Decode, EveryFormatRateAndLayoutGivesTheSound) {
  struct Case {
    int format, rate, channels;
    double error;
  };
  for (const auto& [format, rate, channels, error] : {Case{kWav, 8000, 1, 1e-4},
                                                      {kWav, 96000, 6, 1e-4},
                                                      {kFloatWav, 24000, 1, 0},
                                                      {kFlac, 44100, 2, 1e-5},
                                                      {kMp3, 22050, 1, 0.02},
                                                      {kMp3, 44100, 2, 0.02},
                                                      {kVorbis, 44100, 2, 0.02},
                                                      {kOpus, 48000, 2, 0.02}}) {
    SCOPED_TRACE(str("{:x} at {} Hz", format, rate));
    const Samples found = decode_audio(encoded(tone(440, rate, 0.5), format, rate, channels), "x", 24000);
    ASSERT_EQ(found.size(), 12000);
    EXPECT_LE(distance(found, tone(440, 24000, 0.5)), error);
  }
}

// Only Linux takes any bytes for a name.
#ifdef __linux__
constexpr const char* kOddName = "\n\xE9";
#else
constexpr const char* kOddName = "é音";
#endif

TEST(Decode, AFileGivesWhatItsBytesGiveWhateverItsName) {
  const std::string bytes = encoded(tone(440, 44100, 0.3), kFlac, 44100);
  const std::string path = unused_path("-") + kOddName + ".mp3";
  std::ofstream(path, std::ios::binary) << bytes;
  EXPECT_EQ(read_audio(path, 48000), decode_audio(bytes, "x", 48000));
  std::filesystem::remove(path);
}

TEST(Decode, TagsAroundAnMp3ChangeNothing) {
  using namespace std::string_literals;
  const std::string bytes = encoded(tone(440, 44100, 0.5), kMp3, 44100);
  const std::string tag = "ID3\3\0\0\0\0\1\0"s + std::string(128, 'x');
  const std::string tagged = tag + tag + std::string(500, '\0') + bytes + "TAG" + std::string(125, ' ');
  EXPECT_EQ(decode_audio(tagged, "x", 44100), decode_audio(bytes, "x", 44100));
}

TEST(Decode, AnMp3ThatStatesNoLengthIsHeardToItsEnd) {
  // Loud noise, then silence, so that the first frames have many times the mean bit rate.
  Samples sound = noise(10000);
  sound.resize(5 * 44100);
  const std::string bytes = encoded(sound, kMp3, 44100);
  const size_t second_frame = bytes.find(bytes.substr(0, 2), bytes.find("Xing") + 200);
  EXPECT_NEAR(decode_audio(bytes.substr(second_frame), "x", 44100).size(), sound.size(), 3 * 1152);
}

TEST(Decode, ACutFileGivesItsStart) {
  for (const int format : {kWav, kFlac, kMp3, kVorbis, kOpus}) {
    SCOPED_TRACE(str("{:x}", format));
    const std::string bytes = encoded(noise(6 * 16000), format, 16000);
    const Samples whole = decode_audio(bytes, "x", 16000);
    const Samples start = decode_audio(bytes.substr(0, bytes.size() * 9 / 10), "x", 16000);
    ASSERT_GT(start.size(), whole.size() / 3);
    ASSERT_LT(start.size(), whole.size());
    EXPECT_EQ(distance(start, whole), 0);
  }
}

TEST(Decode, ALengthThatIsOnlyClaimedTakesNoMemory) {
  std::string bytes = encoded(noise(16000), kFlac, 16000);
  constexpr int kSampleCount = 22;  // its lower 32 bits, the highest first
  bytes[kSampleCount] = 12;         // three and a half hours
  const Samples samples = decode_audio(bytes, "x", 16000);
  EXPECT_EQ(samples.size(), 16000);
  EXPECT_LT(samples.capacity(), 100'000);
}

TEST(Decode, SilenceAndOneSampleAreSound) {
  EXPECT_EQ(decode_audio(encoded(Samples(441), kFlac, 44100), "x", 48000), Samples(480));
  EXPECT_EQ(decode_audio(encoded({0.25F}, kFloatWav, 48000), "x", 48000), Samples{0.25F});
}

TEST(Decode, RefusalsNameTheInputAndTheCause) {
  const auto decoding = [](const std::string& bytes) { return [=] { decode_audio(bytes, "take 1", 48000, 10); }; };
  EXPECT_THAT(decoding(""), fails_with("take 1 is empty"));
  EXPECT_THAT(decoding("These are the sleeve notes, and no sound."), fails_with("cannot read take 1 as audio"));
  EXPECT_THAT(decoding("RIFF"), fails_with("cannot read take 1 as audio"));
  EXPECT_THAT(decoding("ID3\3xx\x7F\x7F\x7F\x7F"), fails_with("cannot read take 1 as audio"));
  EXPECT_THAT(decoding(encoded({}, kWav, 44100)), fails_with("take 1 holds no samples"));
  EXPECT_THAT(decoding(encoded({0, NAN}, kFloatWav, 44100)), fails_with("take 1", "not finite"));
  EXPECT_THAT(decoding(encoded({0, 0}, kWav, 1)), fails_with("take 1 claims 1 samples a second"));
  EXPECT_THAT(decoding(encoded(Samples(11 * 8000), kFlac, 8000)), fails_with("take 1", "limit of 10 seconds"));
  std::string damaged = encoded(tone(440, 44100, 5), kFlac, 44100);
  damaged.replace(damaged.size() / 4, 2000, 2000, 'x');
  EXPECT_THAT(decoding(damaged), fails_with("take 1 is damaged"));
}

/// Skipped where ffmpeg is not installed.
class WithFfmpeg : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!run(str("ffmpeg -version >{} 2>&1", kIsWindows ? "NUL" : "/dev/null")))
      GTEST_SKIP() << "ffmpeg is not installed";
    std::filesystem::create_directory(folder_);
    std::ofstream(folder_ + "/in.wav", std::ios::binary) << encoded(tone(440, 44100, 1), kWav, 44100, 2);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  static bool run(const std::string& command) {
    return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
  }

  std::string converted(const std::string& arguments, const std::string& name) const {
    EXPECT_TRUE(run(str("ffmpeg -v error -i {0}/in.wav {1} {0}/{2}", folder_, arguments, name)));
    return File(folder_ + "/" + name).read_up_to(0, INT64_MAX);
  }

  const std::string folder_ = unused_path("ffmpeg_test");
};

TEST_F(WithFfmpeg, M4aFromBytesAndFromAFileOfAnyName) {
  const std::string bytes = converted("", "out.m4a");
  const Samples found = decode_audio(bytes, "x", 24000);
  EXPECT_NEAR(found.size(), 24000, 600);
  EXPECT_LT(distance(found, tone(440, 24000, 1)), 0.02);
  const std::string path = folder_ + (kIsWindows ? "/-i a&b; %c% '.m4a" : "/-i concat:a|b; $(c) %d\n'.m4a");
  std::ofstream(path, std::ios::binary) << bytes;
  EXPECT_EQ(read_audio(path, 24000), found);

  EXPECT_THAT([&] { decode_audio(bytes, "x", 24000, 0.1); }, fails_with("limit of 0.1 seconds"));
  EXPECT_THAT([&] { decode_audio(bytes.substr(0, bytes.size() / 2), "take 1", 24000); },
              fails_with("ffmpeg cannot decode take 1 (moov atom not found)"));
}

TEST_F(WithFfmpeg, BareAacAndWebM) {
  EXPECT_NEAR(decode_audio(converted("-write_id3v2 1", "out.aac"), "x", 24000).size(), 24000, 1200);
  EXPECT_LT(distance(decode_audio(converted("-c:a flac", "out.mka"), "x", 24000), tone(440, 24000, 1)), 1e-4);
}

TEST(Decode, SaysThatM4aNeedsFfmpeg) {
  const WithVariable path("PATH", "/absent");
  EXPECT_THAT([] { decode_audio("....ftypM4A ", "take 1", 24000); }, fails_with("take 1", "install ffmpeg"));
}

TEST(Resampler, PiecesOfAnySizeGiveOneResultWithoutAliases) {
  const auto resampled = [](const Samples& samples, size_t piece) {
    Resampler resampler(48000, 22050);
    Samples out;
    for (size_t first = 0; first < samples.size(); first += piece) {
      resampler.add(std::span(samples).subspan(first, std::min(piece, samples.size() - first)), out);
    }
    resampler.finish(out);
    return out;
  };
  const Samples whole = resampled(tone(5000, 48000, 1), 48000);
  EXPECT_EQ(whole, resampled(tone(5000, 48000, 1), 777));
  EXPECT_LT(distance(whole, tone(5000, 22050, 1)), 1e-4);
  EXPECT_LT(distance(resampled(tone(12000, 48000, 1), 4096), Samples(22050)), 1e-5);
}

}  // namespace
}  // namespace inferrel

#include "index/file_embedder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>
#include <utility>

#include "audio/decode.h"
#include "base/error.h"
#include "base/file.h"
#include "base/pages.h"
#include "base/read_ahead.h"
#include "base/text_file.h"
#include "index/passages.h"
#include "text/utf8_text.h"

namespace inferrel {
namespace {

constexpr int64_t kLargestText = 64 << 20;
/// About 200 tokens of English. Most embedders were trained on no more than 256.
constexpr size_t kPassageBytes = 900;
constexpr int64_t kPassageTokens = 256;

/// Tells accidental differences apart. Each step is reversible, so a change of one word always shows.
std::string digest_of(std::string_view bytes) {
  uint64_t state = 0;
  for (size_t first = 0; first < bytes.size(); first += sizeof(state)) {
    uint64_t word = 0;
    if (bytes.size() - first >= sizeof(word)) {
      std::memcpy(&word, bytes.data() + first, sizeof(word));
    } else {
      std::memcpy(&word, bytes.data() + first, bytes.size() - first);
    }
    state = (state + word + 1) * 0x9E3779B97F4A7C15;
    state ^= state >> 29;
    state *= 0xBF58476D1CE4E5B9;
    state ^= state >> 32;
  }
  return str("{}:{:016x}", bytes.size(), state);
}

/// The first of these that the model has, as sentence-transformers chooses; or else its default.
std::optional<std::string> prompt_among(const Model& model, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (model.definition().checkpoint.metadata.contains(str("inferrel.prompts.{}", name))) return name;
  }
  return std::nullopt;
}

void append(std::vector<float>& to, std::span<const float> vector) {
  to.insert(to.end(), vector.begin(), vector.end());
}

}  // namespace

FileEmbedder::FileEmbedder(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      texts_(model_),
      document_prompt_(prompt_among(*model_, {"document", "passage", "corpus"})),
      query_prompt_(prompt_among(*model_, {"query"})) {
  if (model_->capabilities().embed_audio) {
    audio_.emplace(model_);
  } else if (!texts_.pools()) {
    fail("the model gives a vector for each token; choose a pooling with --pooling");
  }
}

std::vector<float> checked_recording(std::vector<float> samples, std::string_view name, const AudioEmbedder& embedder) {
  try {
    embedder.check(samples);
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
  return samples;
}

Content FileEmbedder::read(const std::filesystem::path& path) const {
  if (!audio_) return read_text(path);
  // Of the sound, so that new tags are no change.
  Content content{.samples = checked_recording(read_audio(path, audio_->sample_rate()), path.string(), *audio_)};
  content.digest = digest_of(bytes_of(content.samples));
  return content;
}

Content FileEmbedder::read_text(const std::filesystem::path& path) const {
  const File file(path);
  if (file.size() > kLargestText) fail("{} is larger than {}; split it", file.name(), format_bytes(kLargestText));
  const std::string text =
      tidied(checked_utf8(without_byte_order_mark(file.read_up_to(0, file.size()), file.name()), file.name()));
  Content content{.digest = digest_of(text)};
  const int64_t prompt_tokens = std::ssize(texts_.prepare("", document_prompt_).tokens);
  const int64_t most_tokens = std::min(std::max(kPassageTokens, 2 * prompt_tokens), texts_.longest_input());
  std::vector<PreparedText> accepted;
  const std::vector<Passage> passages = split_passages(text, kPassageBytes, [&](std::string_view passage) {
    PreparedText prepared = texts_.prepare(passage, document_prompt_);
    if (std::ssize(prepared.tokens) > most_tokens) return false;
    accepted.push_back(std::move(prepared));
    return true;
  });
  for (size_t index = 0; index < passages.size(); ++index) {
    if (accepted[index].tokens.empty()) continue;
    content.passages.push_back(std::move(accepted[index]));
    content.lines.push_back(
        {static_cast<double>(passages[index].first_line), static_cast<double>(passages[index].last_line)});
  }
  if (content.passages.empty()) fail("{} holds no text; give a file that does", file.name());
  return content;
}

void FileEmbedder::add(Content content, Receiver receiver) {
  if (audio_) {
    return audio_->add(
        content.samples, [digest = content.digest, receiver = std::move(receiver)](AudioVectors vectors) {
          Item item{.windows = std::move(vectors.windows.values), .whole = std::move(vectors.song), .digest = digest};
          for (const TimeSpan& time : vectors.windows.times) item.places.push_back({time.start, time.end});
          receiver(std::move(item));
        });
  }
  for (PreparedText& passage : content.passages) {
    tokens_ += std::ssize(passage.tokens);
    passages_.push_back(std::move(passage));
  }
  waiting_.emplace_back(Item{.places = std::move(content.lines), .digest = content.digest}, std::move(receiver));
  // Several batches' worth, since the last is seldom full.
  if (tokens_ >= 4 * model().program().advice().tokens) flush();
}

void FileEmbedder::flush() {
  if (audio_) return audio_->flush();
  auto waiting = std::exchange(waiting_, {});
  tokens_ = 0;
  auto next = waiting.begin();
  texts_.embed(std::exchange(passages_, {}), [&](size_t /*index*/, const Rows& vectors) {
    auto& [item, receiver] = *next;
    append(item.windows, vectors[0]);
    if (item.windows.size() < item.places.size() * vectors.width) return;
    item.whole = mean_direction(item.windows, vectors.width);
    receiver(std::move(item));
    ++next;
  });
}

void FileEmbedder::discard() {
  if (audio_) audio_.emplace(model_);
  waiting_.clear();
  passages_.clear();
  tokens_ = 0;
}

void FileEmbedder::embed(std::span<const std::string> files,
                         const std::function<void(size_t, std::vector<float>)>& receiver) try {
  ReadAhead reading;
  for (size_t index = 0; index < files.size(); ++index) {
    reading.add([&, index]() -> ReadAhead::Finish {
      return [&, index, content = read(files[index])]() mutable {
        add(std::move(content), [receiver, index](Item item) { receiver(index, std::move(item.whole)); });
      };
    });
  }
  reading.drain();
  flush();
} catch (...) {
  discard();
  throw;
}

std::vector<std::vector<float>> FileEmbedder::queries(std::span<const std::string> texts) {
  std::vector<std::vector<float>> vectors(texts.size());
  std::vector<PreparedText> prepared;
  for (const std::string& text : texts) prepared.push_back(texts_.prepare(tidied(text), query_prompt_));
  texts_.embed(prepared, [&](size_t index, const Rows& rows) { append(vectors[index], rows[0]); });
  return vectors;
}

std::vector<std::vector<float>> fingerprint_sounds(int64_t sample_rate) {
  constexpr int64_t kSeconds = 2;
  std::vector<std::vector<float>> sounds(2);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the standard fixes its sequence
  for (int64_t i = 0; i < kSeconds * sample_rate; ++i) {
    const double noise = static_cast<double>(random()) * 0x1p-32 - 0.5;
    const double turn = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(sample_rate);
    const double chord = std::sin(220 * turn) + std::sin(277 * turn) + std::sin(1319 * turn);
    sounds[0].push_back(static_cast<float>(0.5 * noise));
    sounds[1].push_back(static_cast<float>(0.2 * chord * std::sin(turn) + 0.01 * noise));
  }
  return sounds;
}

std::vector<float> FileEmbedder::fingerprint(Medium medium) {
  std::vector<float> vectors;
  const auto keep = [&](std::span<float> vector) {
    make_unit_length(vector);
    append(vectors, vector);
  };
  if (medium == Medium::text) {
    const std::string texts[] = {"A slow piano in the rain", "why do 9 OWLS hunt?"};
    texts_.embed_texts(texts, [&](size_t /*index*/, const Rows& rows) { keep(rows[0]); }, "");
  } else if (audio_) {
    for (const std::vector<float>& sound : fingerprint_sounds(audio_->sample_rate())) {
      audio_->add(sound, [&](AudioVectors result) { keep(result.song); });
    }
    audio_->flush();
  }
  return vectors;
}

}  // namespace inferrel

#include "server/embedding_service.h"

namespace inferrel::server {
namespace {

using Samples = std::vector<float>;

/// As much work as a second of sound.
constexpr int64_t kTokensInSecond = 25;

}  // namespace

struct EmbeddingService::Job {
  std::vector<Input> inputs;
  std::vector<Result> results;  ///< The worker's, until the job is done.
  size_t taken = 0;
  size_t evaluated = 0;
  std::exception_ptr error;
  std::condition_variable done;
};

EmbeddingService::EmbeddingService(const std::shared_ptr<const Model>& model, int64_t queue_limit)
    : texts_(model), batch_tokens_(model->program().advice().tokens), queue_limit_(queue_limit) {
  if (model->capabilities().embed_audio) audio_.emplace(model);
  worker_ = std::jthread([this] { work(); });
}

EmbeddingService::~EmbeddingService() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  arrived_.notify_one();
}

const AudioEmbedder& EmbeddingService::audio() const {
  if (!audio_) fail("this model cannot embed audio; send text, or use an audio model");
  return *audio_;
}

void EmbeddingService::truncate(PreparedText& text) const {
  const int64_t excess = std::ssize(text.tokens) - texts_.longest_input();
  if (excess <= 0) return;
  // What the tokenizer puts after every text, such as [SEP], must stay.
  const std::vector<Token> frame = texts_.model().tokenizer().encode("");
  const auto end = std::mismatch(frame.rbegin(), frame.rend(), text.tokens.rbegin()).second.base();
  text.tokens.erase(end - excess, end);
}

std::vector<EmbeddingService::Result> EmbeddingService::run(std::vector<Input> inputs, const Caller& caller) {
  if (inputs.empty()) return {};
  const auto job = std::make_shared<Job>();
  job->results.resize(inputs.size());
  job->inputs = std::move(inputs);
  std::unique_lock lock(mutex_);
  if (std::ssize(jobs_) > queue_limit_) throw Failure(429, "too many requests are waiting; send this one again later");
  jobs_.push_back(job);
  arrived_.notify_one();
  try {
    caller.wait(job->done, lock, [&] { return job->error || job->evaluated == job->inputs.size(); });
    if (job->error) throw as_failure(job->error, 500);
  } catch (...) {
    std::erase(jobs_, job);
    throw;
  }
  return std::move(job->results);
}

void EmbeddingService::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    arrived_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const std::vector<Item> batch = take_batch();
    lock.unlock();
    evaluate_or_fail(batch);
    lock.lock();
    for (const auto& [job, index] : batch) {
      if (++job->evaluated == job->inputs.size() || job->error) job->done.notify_one();
    }
  }
}

int64_t EmbeddingService::size_of(const Input& input) const {
  if (const auto* text = std::get_if<PreparedText>(&input)) return std::ssize(text->tokens);
  if (const auto* pair = std::get_if<TokenPair>(&input)) return std::ssize(pair->tokens);
  return 1 + std::ssize(std::get<Samples>(input)) * kTokensInSecond / audio().sample_rate();
}

/// An input from each job in turn, for as long as they fit and are of one kind.
std::vector<EmbeddingService::Item> EmbeddingService::take_batch() {
  const auto next_input = [&]() -> const Input& { return jobs_.front()->inputs[jobs_.front()->taken]; };
  const size_t kind = next_input().index();
  std::vector<Item> batch;
  int64_t tokens = 0;
  do {
    tokens += size_of(next_input());
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    batch.push_back({job, job->taken++});
    if (job->taken < job->inputs.size()) jobs_.push_back(job);
  } while (!jobs_.empty() && next_input().index() == kind && tokens + size_of(next_input()) <= batch_tokens_);
  return batch;
}

void EmbeddingService::evaluate(std::span<const Item> batch) {
  std::vector<PreparedText> texts;
  std::vector<TokenPair> pairs;
  for (const Item& item : batch) {
    const Input& input = item.job->inputs[item.index];
    if (const auto* text = std::get_if<PreparedText>(&input)) {
      texts.push_back(*text);
    } else if (const auto* pair = std::get_if<TokenPair>(&input)) {
      pairs.push_back(*pair);
    } else if (audio_) {
      audio_->add(std::get<Samples>(input),
                  [item](AudioVectors vectors) { item.job->results[item.index] = {std::move(vectors.song)}; });
    }
  }
  if (audio_) audio_->flush();
  const auto receive = [&](size_t place, const Rows& rows) {
    Result& result = batch[place].job->results[batch[place].index];
    result.clear();
    for (int64_t row = 0; row < rows.count; ++row) result.emplace_back(rows[row].begin(), rows[row].end());
  };
  if (!texts.empty()) texts_.embed(texts, receive);
  if (!pairs.empty()) texts_.score(pairs, receive);
}

/// An input that fails must not take those of other clients with it.
void EmbeddingService::evaluate_or_fail(std::span<const Item> batch) try { evaluate(batch); } catch (...) {
  if (batch.size() > 1) {
    for (const Item& item : batch) evaluate_or_fail({&item, 1});
    return;
  }
  const std::scoped_lock lock(mutex_);
  batch[0].job->error = std::current_exception();
}

}  // namespace inferrel::server

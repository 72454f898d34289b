#include "server/embedding_service.h"

namespace inferrel::server {
namespace {

using Samples = std::vector<float>;

/// A recording counts as a whole batch.
int64_t size_of(const EmbeddingService::Input& input, int64_t batch) {
  if (const auto* text = std::get_if<PreparedText>(&input)) return std::ssize(text->tokens);
  if (const auto* pair = std::get_if<TokenPair>(&input)) return std::ssize(pair->tokens);
  return batch;
}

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

/// An input from each job in turn, for as long as they fit and are of one kind.
std::vector<EmbeddingService::Item> EmbeddingService::take_batch() {
  const auto next_input = [&]() -> const Input& { return jobs_.front()->inputs[jobs_.front()->taken]; };
  const size_t kind = next_input().index();
  std::vector<Item> batch;
  int64_t tokens = 0;
  do {
    tokens += size_of(next_input(), batch_tokens_);
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    batch.push_back({job, job->taken++});
    if (job->taken < job->inputs.size()) jobs_.push_back(job);
  } while (!jobs_.empty() && next_input().index() == kind &&
           tokens + size_of(next_input(), batch_tokens_) <= batch_tokens_);
  return batch;
}

void EmbeddingService::evaluate(std::span<const Item> batch) {
  std::vector<PreparedText> texts;
  std::vector<TokenPair> pairs;
  for (const auto& [job, index] : batch) {
    const Input& input = job->inputs[index];
    if (const auto* text = std::get_if<PreparedText>(&input)) {
      texts.push_back(*text);
    } else if (const auto* pair = std::get_if<TokenPair>(&input)) {
      pairs.push_back(*pair);
    } else if (audio_) {
      job->results[index] = {audio_->embed(std::get<Samples>(input)).song};
    }
  }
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

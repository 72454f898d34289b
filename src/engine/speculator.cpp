#include "engine/speculator.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace inferrel {
namespace {

constexpr int64_t kRememberedTokens = 1 << 17;
constexpr size_t kDraftModel = HitRates().size() - 1;
/// Until there is experience. Too much hope would cost every short answer some time.
constexpr std::array<double, HitRates().size()> kFirstChances{0.12, 0.25, 0.4, 0.55, 0.75, 0.88, 0.95, 0.7};
/// A step with guesses must promise this much more than one without, since the estimates are rough.
constexpr double kMargin = 1.02;

size_t kind_of(int64_t match_length) {
  const auto length = static_cast<size_t>(std::min(match_length, TextIndex::kLongMatch));
  return length < 4 ? length - 1 : std::bit_width(length);
}

}  // namespace

Speculation::Speculation(const Request& asked, const std::vector<Token>& so_far)
    : request(asked), tokens(so_far), index(std::ssize(so_far) + std::min<int64_t>(asked.max_tokens, 2048)) {
  draft.reserve(kLongestDraft);
}

Speculation::~Speculation() {
  if (errand) errand->cancel();
}

Speculator::Speculator(const Options& options, std::unique_ptr<Context> draft_context)
    : options_(options), draft_context_(std::move(draft_context)), answers_(kRememberedTokens) {}

void Speculator::remember(std::span<const Token> answer) {
  constexpr int64_t kKept = kRememberedTokens / 4;
  answer = answer.last(std::min<size_t>(answer.size(), kKept));
  if (answer.size() < 2) return;
  if (std::ssize(answers_.tokens()) + std::ssize(answer) >= kRememberedTokens) {
    TextIndex latest(kRememberedTokens);
    for (const Token token : answers_.tokens().last(kKept)) latest.append(token);
    answers_ = std::move(latest);
  }
  for (const Token token : answer) answers_.append(token);
  answers_.append(TextIndex::kBreak);
}

double Speculator::chance(const Speculation& sequence, size_t kind) const {
  return sequence.rates[kind].chance(rates_[kind].chance(kFirstChances[kind]));
}

void Speculator::score(Speculation& sequence, size_t kind, bool hit) {
  sequence.rates[kind].count(hit, 0.98);
  rates_[kind].count(hit, 0.995);
}

/// The tokens after the match, which may have moved since: a guess can be anything.
std::span<const Token> Speculator::source(const Speculation& sequence) const {
  const std::span<const Token> all = sequence.match_is_own ? sequence.index.tokens() : answers_.tokens();
  return all.subspan(sequence.match.length == 0 ? all.size() : std::min<size_t>(sequence.match.next, all.size()));
}

/// Looks for a match longer than the `known` tokens of the present one.
void Speculator::search(Speculation& sequence, int64_t known) const {
  sequence.match.length = known;
  if (known >= TextIndex::kLongMatch / 2) return;
  for (const bool is_own : {true, false}) {
    if (!is_own && !sequence.request.use_cache) continue;
    const TextIndex::Match match = (is_own ? sequence.index : answers_).find(sequence.index.tokens());
    if (match.length <= sequence.match.length) continue;
    sequence.match = match;
    sequence.match_is_own = is_own;
  }
}

/// Takes in the new tokens. Each shows whether the match would have guessed it, so that learning costs no rows.
void Speculator::follow(Speculation& sequence) {
  const auto fresh = [&] { return std::span(sequence.tokens).subspan(sequence.index.tokens().size()); };
  if (sequence.index.tokens().empty()) {
    for (const Token token : sequence.request.prompt) sequence.index.append(token);
    search(sequence, 0);
  }
  for (size_t index = 0; index < std::min(sequence.unscored.size(), fresh().size()); ++index) {
    const bool hit = sequence.unscored[index] == fresh()[index];
    score(sequence, kDraftModel, hit);
    if (!hit) break;
  }
  sequence.unscored.clear();
  for (const Token token : fresh()) {
    const std::span<const Token> guess = source(sequence);
    const bool has_guess = !guess.empty() && guess[0] != TextIndex::kBreak;
    const bool hit = has_guess && guess[0] == token;
    if (has_guess) score(sequence, kind_of(sequence.match.length), hit);
    sequence.index.append(token);
    ++sequence.match.next;
    search(sequence, hit ? sequence.match.length + 1 : 0);
  }
}

/// The work of a draft's token at `index`, given the chances that the draft is right `before` it and with it.
double Speculator::rows_for(int64_t index, double before, double chance) const {
  return 1 + (options_.misses_repeat ? (before - chance) * static_cast<double>(index + 1) : 0);
}

void Speculator::copy_matches(std::span<Speculation* const> sequences, Outlook outlook) {
  constexpr double kHopeless = 0.1;
  offers_.clear();
  offers_.reserve(sequences.size() * options_.longest);
  for (Speculation* sequence : sequences) {
    const std::span<const Token> text = source(*sequence);
    if (!sequence->draft.empty() || text.empty()) continue;
    double before = 1;
    for (int64_t index = 0; index < std::min(sequence->room, options_.longest); ++index) {
      // An earlier answer ends with a break. A match in its own text that runs into the present is a loop.
      if (text[index % text.size()] == TextIndex::kBreak) break;
      const double after = before * chance(*sequence, kind_of(sequence->match.length + index));
      if (after < kHopeless) break;
      offers_.push_back({after, rows_for(index, before, after), sequence});
      before = after;
    }
  }
  if (offers_.empty()) return;
  std::ranges::sort(offers_, std::greater(), &Offer::chance);
  double best = kMargin * outlook.tokens / costs_.cost(outlook.rows);
  int64_t taken = 0;
  for (int64_t count = 1; count <= std::min(std::ssize(offers_), outlook.room); ++count) {
    outlook.tokens += offers_[count - 1].chance;
    outlook.rows += offers_[count - 1].rows;
    if (const double speed = outlook.tokens / costs_.cost(outlook.rows); speed > best) {
      best = speed;
      taken = count;
    }
  }
  for (const Offer& offer : std::span(offers_).first(taken)) {
    const std::span<const Token> text = source(*offer.sequence);
    offer.sequence->draft.push_back(text[offer.sequence->draft.size() % text.size()]);
  }
}

/// With the same seed and options as the main model, the draft model makes the same draws and so agrees more often.
void Speculator::send(Speculation& sequence, int64_t count) {
  try {
    sequence.errand = draft_context_->submit(
        {.prompt = sequence.tokens, .max_tokens = count, .sampling = sequence.request.sampling, .cache_answer = false});
    sequence.shown = std::ssize(sequence.tokens);
  } catch (const Error&) {
    sequence.shown = -1;  // its context or its vocabulary is too small
  }
}

/// A draft model that is far behind catches up a batch at a time, between the main model's steps.
bool Speculator::is_ready(Speculation& sequence) {
  if (sequence.errand) {
    if (sequence.errand->finish() == Finish::running) return false;
    if (sequence.errand->finish() == Finish::error) sequence.shown = -1;
    sequence.errand.reset();
  }
  if (sequence.shown < 0) return false;
  if (std::ssize(sequence.tokens) - sequence.shown <= 2 * kLongestDraft) return true;
  send(sequence, 0);
  return false;
}

void Speculator::ask_model(std::span<Speculation* const> sequences, Outlook& outlook) {
  // Neither a miss nor a slow step is held against it for ever.
  constexpr double kKept = 0.999;
  rates_[kDraftModel].fade(kKept);
  draft_cost_ *= kKept;
  askers_.clear();
  double mean = 0;
  for (Speculation* sequence : sequences) {
    sequence->rates[kDraftModel].fade(kKept);
    const double by_model = chance(*sequence, kDraftModel);
    // A match costs nothing to find, so it need not be quite as good.
    const bool has_match =
        !source(*sequence).empty() && chance(*sequence, kind_of(sequence->match.length)) > 0.8 * by_model;
    if (sequence->room == 0 || sequence->shown < 0 || has_match) continue;
    askers_.push_back(sequence);
    mean += by_model;
  }
  const auto askers = static_cast<double>(askers_.size());
  int64_t length = 0;
  Outlook longer = outlook;
  double best = kMargin * outlook.tokens / costs_.cost(outlook.rows);
  double before = 1;
  for (int64_t count = 1; askers > 0 && count <= std::min(options_.longest, outlook.room / std::ssize(askers_));
       ++count) {
    const double after = before * mean / askers;
    longer.tokens += askers * after;
    longer.rows += askers * rows_for(count - 1, before, after);
    before = after;
    const double drafting = static_cast<double>(count) * draft_cost_ * costs_.cost(askers);
    if (const double speed = longer.tokens / (costs_.cost(longer.rows) + drafting); speed > best) {
      best = speed;
      length = count;
    }
  }
  std::erase_if(askers_, [&](Speculation* sequence) { return length == 0 || !is_ready(*sequence); });
  const bool is_catching_up = draft_context_->step();

  const auto start = std::chrono::steady_clock::now();
  for (Speculation* sequence : askers_) send(*sequence, std::min(length, sequence->room));
  std::erase_if(askers_, [](const Speculation* sequence) { return !sequence->errand; });
  int64_t steps = 0;
  for (Speculation* sequence : askers_) {
    for (; sequence->errand->finish() == Finish::running; ++steps) draft_context_->step();
    for (const Token token : sequence->errand->generated()) {
      if (token >= options_.vocabulary) break;
      const double chance_before = std::pow(chance(*sequence, kDraftModel), sequence->draft.size());
      const double chance_after = chance_before * chance(*sequence, kDraftModel);
      outlook = {outlook.tokens + chance_after,
                 outlook.rows + rows_for(std::ssize(sequence->draft), chance_before, chance_after), outlook.room - 1};
      sequence->draft.push_back(token);
    }
    sequence->unscored = sequence->draft;
  }
  if (steps == 0 || is_catching_up || costs_.unit_seconds() == 0) return;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double units = static_cast<double>(steps) * costs_.cost(static_cast<double>(askers_.size()));
  draft_cost_ = std::lerp(draft_cost_, std::min(time.count() / units / costs_.unit_seconds(), 2 * draft_cost_), 0.2);
}

void Speculator::propose(std::span<Speculation* const> sequences, int64_t rows, int64_t room) {
  for (Speculation* sequence : sequences) follow(*sequence);
  room = std::min(room, costs_.most_rows(rows) - rows);
  Outlook outlook{static_cast<double>(sequences.size()), static_cast<double>(rows), room};
  if (draft_context_) ask_model(sequences, outlook);
  copy_matches(sequences, outlook);
}

}  // namespace inferrel

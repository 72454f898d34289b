#include "text/grammar/token_matcher.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/text_order.h"

namespace inferrel::grammar {
namespace {

// Where a grammar allows few tokens, a short walk of the trie rules out all the rest. Where it allows most, the walk is
// long, but refusals are rare. So each refusal after the first few pays for one stretch of the walk.
constexpr int64_t kFreeRefusals = 6;
constexpr int64_t kStepsForARefusal = 128;

// An ambiguous grammar gets slower with every byte, on a thread that all requests share. Counting spells, rather than
// time, keeps one stall of the machine from ending a request.
constexpr std::chrono::milliseconds kSlowSpell(250);
constexpr int kMostSlowSpells = 20;

constexpr float kForbidden = -std::numeric_limits<float>::infinity();

}  // namespace

std::string_view TokenTexts::text(Token token, bool at_start) const {
  if (!tokenizer_.piece(token).empty()) return tokenizer_.piece(token, at_start);
  const std::string_view spelling = tokenizer_.spelling(token);
  return is_markup(spelling) ? spelling : std::string_view();
}

const TokenTexts::Trie& TokenTexts::trie() const {
  std::call_once(made_, [&] {
    std::vector<tokenizers::TokenText> sorted;
    sorted.reserve(tokenizer_.size());
    for (Token token = 0; token < tokenizer_.size(); ++token) sorted.emplace_back(text(token), token);
    tokenizers::sort_by_text(sorted);
    sorted.emplace_back(std::string_view(), -1);  // closes the nodes that are still open

    std::vector<Trie::Node>& nodes = trie_.nodes;
    std::vector<uint32_t> path;
    std::string_view previous;
    for (const auto& [bytes, token] : sorted) {
      const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
      for (; path.size() > shared; path.pop_back()) nodes[path.back()].next = nodes.size();
      for (const char byte : bytes.substr(shared)) {
        nodes.push_back({byte, static_cast<uint16_t>(path.size()), 0, static_cast<uint32_t>(trie_.tokens.size())});
        path.push_back(nodes.size() - 1);
      }
      if (token >= 0) trie_.tokens.push_back(token);
      previous = bytes;
    }
    nodes.push_back({0, 0, 0, static_cast<uint32_t>(trie_.tokens.size())});
  });
  return trie_;
}

bool TokenMatcher::ends(Token token) const { return std::ranges::find(end_tokens_, token) != end_tokens_.end(); }

/// In some formats, the tag that closes a call is an end token itself.
bool TokenMatcher::may_end_with(std::string_view text) {
  if (matcher_.complete()) return true;
  if (!texts_.is_markup(text) || !matcher_.advance(text)) return false;
  const bool complete = matcher_.complete();
  matcher_.retreat(1);
  return complete;
}

bool TokenMatcher::allows(Token token, std::span<float> logits) {
  if (ends(token)) return may_end_with(texts_.text(token));
  const Clock::time_point start = Clock::now();
  const std::string_view text = texts_.text(token);
  const bool allowed = !text.empty() && matcher_.advance(text);
  if (allowed) {
    matcher_.retreat(1);
  } else if (++refusals_ > kFreeRefusals) {
    strike_out(kStepsForARefusal, logits);
  }
  count_time(start);
  return allowed;
}

void TokenMatcher::accept(Token token) {
  if (!ends(token) && !matcher_.advance(texts_.text(token))) fail("the grammar forbids token {}; report this", token);
  if (!slow_) slow_spells_ = 0;
  slow_ = false;
  spent_ = {};
  refusals_ = node_ = 0;
}

void TokenMatcher::strike_out(int64_t steps, std::span<float> logits) {
  const std::vector<TokenTexts::Trie::Node>& nodes = trie_.nodes;
  if (node_ + 1 == nodes.size()) return;
  std::vector<std::pair<Token, float>> kept;  // an end token's text does not count
  for (const Token token : end_tokens_) {
    if (token >= 0 && token < std::ssize(logits)) kept.emplace_back(token, logits[token]);
  }
  const auto forbid = [&](uint32_t begin, uint32_t end) {
    for (const Token token : std::span(trie_.tokens).subspan(begin, end - begin)) {
      if (token < std::ssize(logits)) logits[token] = kForbidden;
    }
  };
  if (node_ == 0) {
    forbid(0, nodes[0].first_token);
    std::ranges::fill(logits.subspan(std::min(logits.size(), trie_.tokens.size())), kForbidden);
  }

  int depth = 0;
  for (const char byte : texts_.text(trie_.tokens[nodes[node_].first_token]).substr(0, nodes[node_].depth)) {
    depth += matcher_.advance({&byte, 1}) ? 1 : 0;
  }
  while (node_ + 1 < nodes.size() && steps > 0) {
    const TokenTexts::Trie::Node& node = nodes[node_];
    if (depth > node.depth) matcher_.retreat(std::exchange(depth, node.depth) - node.depth);
    if (matcher_.advance({&node.byte, 1})) {
      ++depth;
      ++node_;
      --steps;  // a refused byte costs next to nothing
    } else {
      node_ = node.next;
      forbid(node.first_token, nodes[node_].first_token);
    }
  }
  matcher_.retreat(depth);
  for (const auto& [token, logit] : kept) logits[token] = logit;
}

void TokenMatcher::count_time(Clock::time_point start) {
  spent_ += Clock::now() - start;
  if (spent_ < kSlowSpell) return;
  spent_ = {};
  slow_ = true;
  if (++slow_spells_ > kMostSlowSpells) fail("the grammar takes too long to follow; make it less ambiguous");
}

}  // namespace inferrel::grammar

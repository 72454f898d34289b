// inferrel's C++20 interface. It is written on the C one, so any compiler and standard library may use it.

#pragma once

#include <inferrel/inferrel.h>

#include <charconv>
#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The inner name keeps these classes apart from their namesakes inside the library.
namespace inferrel::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(inferrel_status code, const char* message) : std::runtime_error(message), status(code) {}

  inferrel_status status;
};

/// Text that is JSON already.
struct Json {
  std::string text;
};

struct Option {
  Option(std::string_view name, const Json& value) : member(quoted(name) + ":" + value.text) {}
  Option(std::string_view name, std::string_view value) : Option(name, Json{quoted(value)}) {}
  Option(std::string_view name, std::same_as<bool> auto value) : Option(name, Json{value ? "true" : "false"}) {}
  template <class Number>
    requires(std::is_arithmetic_v<Number> && !std::same_as<Number, bool>)
  Option(std::string_view name, Number value) : Option(name, Json{}) {
    char digits[64];
    member.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  }

  std::string member;

 private:
  static std::string quoted(std::string_view text) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string result = "\"";
    for (const char character : text) {
      if (const auto byte = static_cast<unsigned char>(character); byte < ' ' || byte == '"' || byte == '\\') {
        result += {'\\', 'u', '0', '0', kDigits[byte / 16], kDigits[byte % 16]};
      } else {
        result += character;
      }
    }
    return result + '"';
  }
};

/// As in {{"temperature", 0}, {"stop", "\n"}}, or a whole object as Json.
class Options {
 public:
  Options() = default;
  Options(Json object) : text_(std::move(object.text)) {}
  Options(std::initializer_list<Option> options) {
    for (const Option& option : options) text_ += (text_.empty() ? "{" : ",") + option.member;
    if (!text_.empty()) text_ += '}';
  }

  const char* c_str() const { return text_.empty() ? nullptr : text_.c_str(); }

 private:
  std::string text_;
};

namespace impl {

inline void check(inferrel_status status) {
  if (status != INFERREL_OK) throw Error(status, inferrel_last_error());
}

template <auto close>
struct Closer {
  void operator()(auto* handle) const { close(handle); }
};

template <class Handle, auto close = inferrel_free>
using Owned = std::unique_ptr<Handle, Closer<close>>;

/// C would take the string to end at a NUL.
inline const char* whole(const std::string& text) {
  if (text.find('\0') != text.npos) throw Error(INFERREL_FAILED, "a name or a message holds a NUL; remove it");
  return text.c_str();
}

inline std::vector<const char*> whole(std::span<const std::string> texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(whole(text));
  return pointers;
}

inline std::string utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace impl

/// A text, a file, samples or a vector. It copies only a path.
class Input {
 public:
  Input(const char* text) : Input(std::string_view(text)) {}
  Input(const std::string& text) : Input(std::string_view(text)) {}
  Input(std::string_view text) : input_{text.empty() ? "" : text.data(), nullptr, nullptr, text.size(), 0} {}
  Input(const std::filesystem::path& path) : path_(impl::utf8(path)) {}
  Input(std::span<const float> values, int64_t sample_rate = 0)
      : input_{nullptr, nullptr, values.data(), values.size(), sample_rate} {}

  inferrel_input view() const { return path_ ? inferrel_input{nullptr, impl::whole(*path_), nullptr, 0, 0} : input_; }

 private:
  inferrel_input input_{};
  std::optional<std::string> path_;
};

struct Message {
  std::string role;
  std::string content;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;
};

/// See inferrel_reply.
struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  std::vector<int32_t> tokens;
  std::vector<float> logprobs;
  std::string finish_reason;
  int64_t prompt_tokens;
  int64_t cached_tokens;
  double prompt_seconds;
  double generation_seconds;
};

struct Piece {
  inferrel_piece_kind kind;
  std::string text;
};

/// A reply that is being written. Destroying it cancels that.
class Stream {
 public:
  explicit Stream(inferrel_stream* handle) : handle_(handle) {}

  /// None at the end. One thread at a time may read pieces.
  std::optional<Piece> next() {
    inferrel_piece piece;
    impl::check(inferrel_stream_next(handle_.get(), &piece));
    if (piece.kind == INFERREL_END) return std::nullopt;
    return Piece{piece.kind, {piece.text, piece.size}};
  }

  Reply wait() {
    const inferrel_reply* reply = nullptr;
    impl::check(inferrel_stream_wait(handle_.get(), &reply));
    std::vector<ToolCall> calls;
    for (const inferrel_tool_call& call : std::span(reply->tool_calls, reply->tool_call_count)) {
      calls.push_back({call.id, call.name, call.arguments});
    }
    return {{reply->text, reply->text_size},
            {reply->reasoning, reply->reasoning_size},
            std::move(calls),
            {reply->tokens, reply->tokens + reply->token_count},
            {reply->logprobs, reply->logprobs + (reply->logprobs ? reply->token_count : 0)},
            reply->finish_reason,
            reply->prompt_tokens,
            reply->cached_tokens,
            reply->prompt_seconds,
            reply->generation_seconds};
  }

  void cancel() { inferrel_stream_cancel(handle_.get()); }

 private:
  impl::Owned<inferrel_stream, inferrel_stream_close> handle_;
};

/// Each member is the C function of its name.
class Model {
 public:
  explicit Model(const std::filesystem::path& name, const Options& options = {}) {
    inferrel_model* handle = nullptr;
    impl::check(inferrel_model_open(impl::whole(impl::utf8(name)), options.c_str(), &handle));
    handle_.reset(handle);
  }

  inferrel_model* handle() const { return handle_.get(); }
  const inferrel_model_info& describe() const { return *inferrel_model_describe(handle()); }

  std::vector<int32_t> tokenize(std::string_view text, unsigned flags = 0) const {
    int32_t* tokens = nullptr;
    size_t count = 0;
    impl::check(inferrel_tokenize(handle(), text.data(), text.size(), flags, &tokens, &count));
    const impl::Owned<int32_t> owner(tokens);
    return {tokens, tokens + count};
  }

  std::string detokenize(std::span<const int32_t> tokens) const {
    char* text = nullptr;
    size_t size = 0;
    impl::check(inferrel_detokenize(handle(), tokens.data(), tokens.size(), &text, &size));
    return {impl::Owned<char>(text).get(), size};
  }

  /// Without a prompt, the options have it.
  Stream generate(const std::optional<std::string>& prompt, const Options& options = {}) const {
    inferrel_stream* stream = nullptr;
    impl::check(inferrel_generate(handle(), prompt ? impl::whole(*prompt) : nullptr, options.c_str(), &stream));
    return Stream(stream);
  }

  Stream chat(const std::vector<Message>& messages, const Options& options = {}) const {
    std::vector<inferrel_message> views;
    views.reserve(messages.size());
    for (const auto& [role, content] : messages) views.push_back({impl::whole(role), impl::whole(content)});
    inferrel_stream* stream = nullptr;
    impl::check(inferrel_chat(handle(), views.data(), views.size(), options.c_str(), &stream));
    return Stream(stream);
  }

  /// A row of describe().width for each input, end to end.
  std::vector<float> embed(const std::vector<Input>& inputs, const Options& options = {}) const {
    std::vector<float> vectors(inputs.size() * static_cast<size_t>(describe().width));
    impl::check(inferrel_embed(handle(), views(inputs).data(), inputs.size(), options.c_str(), vectors.data()));
    return vectors;
  }

  std::vector<inferrel_score> rerank(const Input& query, const std::vector<Input>& documents) const {
    std::vector<inferrel_score> scores(documents.size());
    const inferrel_input question = query.view();
    impl::check(inferrel_rerank(handle(), &question, views(documents).data(), documents.size(), scores.data()));
    return scores;
  }

  std::string index_records(const std::filesystem::path& folder, std::span<const std::string> names) const {
    char* records = nullptr;
    impl::check(inferrel_index_records(handle(), impl::whole(impl::utf8(folder)), impl::whole(names).data(),
                                       names.size(), &records));
    return impl::Owned<char>(records).get();
  }

 private:
  static std::vector<inferrel_input> views(std::span<const Input> inputs) {
    std::vector<inferrel_input> result;
    for (const Input& input : inputs) result.push_back(input.view());
    return result;
  }

  impl::Owned<inferrel_model, inferrel_model_close> handle_;
};

/// See inferrel_hit.
struct Hit {
  std::string name;
  float score;
  double start;
  double end;
};

/// Each member is the C function of its name.
class Index {
 public:
  explicit Index(const std::filesystem::path& path, const Model* model = nullptr, const Options& options = {}) {
    inferrel_index* handle = nullptr;
    impl::check(inferrel_index_open(impl::whole(impl::utf8(path)), model ? model->handle() : nullptr, options.c_str(),
                                    &handle));
    handle_.reset(handle);
  }

  Json update(const std::filesystem::path& folder, const Options& options = {}) {
    char* report = nullptr;
    impl::check(inferrel_index_update(handle_.get(), impl::whole(impl::utf8(folder)), options.c_str(), &report));
    return {impl::Owned<char>(report).get()};
  }

  void add(const std::vector<std::string>& names, std::span<const float> vectors) {
    const size_t width = names.empty() ? 0 : vectors.size() / names.size();
    if (width * names.size() != vectors.size()) throw Error(INFERREL_FAILED, "give one vector for each name");
    impl::check(inferrel_index_add(handle_.get(), impl::whole(names).data(), names.size(), vectors.data(), width));
  }

  void remove(const std::vector<std::string>& names) {
    impl::check(inferrel_index_remove(handle_.get(), impl::whole(names).data(), names.size()));
  }

  std::vector<Hit> search(const Input& query, size_t wanted = 10) {
    const inferrel_input question = query.view();
    inferrel_hit* found = nullptr;
    size_t count = 0;
    impl::check(inferrel_index_search(handle_.get(), &question, wanted, &found, &count));
    const impl::Owned<inferrel_hit> owner(found);
    std::vector<Hit> hits;
    for (const inferrel_hit& hit : std::span(found, count)) hits.push_back({hit.name, hit.score, hit.start, hit.end});
    return hits;
  }

 private:
  impl::Owned<inferrel_index, inferrel_index_close> handle_;
};

}  // namespace inferrel::inline v1

#pragma once

#include <cmath>

#include "server/call.h"

// What several dialects spell alike.

namespace inferrel::server {

/// The settings that OpenAI's API and llama.cpp share. Ollama has them in its `options`.
Query read_settings(const Field& settings);

/// How many of the likeliest tokens to report in each place. 0 if absent.
int64_t read_alternatives(const Field& count);

/// A string, or a list of text parts. Any other part is refused.
std::string read_text(const Field& content);
std::string read_text_part(const Field& part);

/// Joins the parts of a message.
void append_line(std::string& text, std::string_view more);

/// A function's name, description and parameters.
Tool read_tool(const Field& function, std::string_view schema_key = "parameters");

/// Refuses a tool that the API's owner would run, such as a web search, unless the server is told to leave those out.
void skip_hosted_tool(const ServerOptions& options, const Field& tool);

/// "auto", "none", "required", or an object that names a function.
void read_tool_choice(const Field& choice, Conversation& conversation);

/// The messages and tools of OpenAI's chat. Ollama's differ only in some names, which are read too.
Conversation read_conversation(const Field& body, const ServerOptions& options);

/// OpenAI's `response_format`, or the `format` of the Responses API and of Anthropic's.
void read_format(const Field& format, AnswerForm& form);

/// One prompt or a list of them, each a text, token ids, or a list of both.
std::vector<Prompt> read_prompts(const Field& prompt);

/// Ollama's `keep_alive`: seconds, or a duration such as "1h30m". Negative is for ever.
std::optional<Seconds> read_keep_alive(const Field& field);

/// The request's model, which stays loaded for as long as its `keep_alive` says.
Lease ollama_model(const Call& call);

/// The tokens that the conversation's prompt would have.
int64_t count_prompt(const Call& call, Conversation conversation);

/// A list of `token`, `logprob`, `bytes` and `top_logprobs`.
Json scores_json(std::span<const ScoredToken> tokens);

/// llama.cpp's `timings`.
Json timings_json(const Usage& usage);

/// None if the call was cut short.
std::optional<Json> parsed_arguments(const Part& call);

std::string random_id(std::string_view prefix);
int64_t unix_time(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());
/// As in 2026-01-31T12:00:00Z.
std::string iso_time(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());

inline int64_t nanoseconds(Seconds time) { return std::llround(time.count() * 1e9); }

}  // namespace inferrel::server

#include "server/call.h"

#include "server/generation.h"

namespace inferrel::server {
namespace {

void stream(Generation& generation, Narrator& narrator, const Caller& caller, Seconds interval, const Writer& write) {
  try {
    narrator.begin(generation.answers());
    Clock::time_point last_write = Clock::now();
    while (!generation.is_done()) {
      std::string text = narrator.take_output();
      if (text.empty() && Clock::now() - last_write > interval) {
        narrator.keep_alive();
        text = narrator.take_output();
      }
      if (!text.empty()) last_write = Clock::now();
      if (!write(text)) return;
      caller.check();
      generation.advance(caller, &narrator, interval);
    }
    narrator.end(generation.answers());
  } catch (...) {
    narrator.interrupt(as_failure(std::current_exception(), 500));
  }
  write(narrator.take_output());
}

}  // namespace

Reply generate(const Call& call, Lease model, const Query& query, std::unique_ptr<Narrator> narrator) {
  const auto generation = std::make_shared<Generation>(std::move(model), query, call.options);
  if (!query.stream) {
    while (!generation->is_done()) generation->advance(call.caller);
    return json_reply(narrator->whole(generation->answers()));
  }
  const Seconds interval = call.options.keep_alive_interval;
  Reply reply{.content_type = narrator->stream_type()};
  reply.stream = [generation, teller = std::shared_ptr(std::move(narrator)), caller = call.caller,
                  interval = interval < Seconds(0) ? Seconds::max() : interval](const Writer& write) {
    stream(*generation, *teller, caller, interval, write);
  };
  return reply;
}

Conversation with_defaults(Conversation conversation, const ServerOptions& options) {
  const bool says_whether_to_think = conversation.thinking || !conversation.reasoning_effort.empty();
  if (!says_whether_to_think) conversation.thinking = options.thinking;
  if (options.template_arguments.empty()) return conversation;
  Json arguments = parse_json(options.template_arguments, "--chat-template-kwargs");
  if (conversation.thinking) arguments.erase("enable_thinking");
  if (!conversation.reasoning_effort.empty()) arguments.erase("reasoning_effort");
  if (!conversation.template_arguments.empty()) {
    arguments.update(parse_json(conversation.template_arguments, "chat_template_kwargs"));
  }
  conversation.template_arguments = arguments.dump();
  return conversation;
}

}  // namespace inferrel::server

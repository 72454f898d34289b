#pragma once

#include <utility>

#include "server/answer.h"
#include "server/failure.h"
#include "server/json.h"

namespace inferrel::server {

/// Tells a query's answers in one dialect: whole, or as a stream. By default a stream is of server-sent events.
class Narrator : public Audience {
 public:
  virtual Json whole(Answers answers) = 0;

  // Before and after all other steps of a stream.
  virtual void begin(Answers /*answers*/) {}
  virtual void end(Answers /*answers*/) {}

  /// Ends the stream early, at any point.
  virtual void interrupt(const Failure& failure) { send(error_json(failure, ErrorStyle::openai)); }
  /// Sends something that means nothing.
  virtual void keep_alive() { write(": keep-alive\n\n"); }
  virtual std::string stream_type() const { return "text/event-stream"; }

  /// What the events have written since the last call.
  std::string take_output() { return std::exchange(output_, {}); }

 protected:
  void write(std::string_view text) { output_ += text; }
  void send(const Json& data) { output_.append("data: ").append(dump(data)).append("\n\n"); }
  /// An event that states its type both as its name and as its first member.
  void send(std::string_view type, const Json& members) {
    Json data{{"type", type}};
    data.update(members);
    output_.append("event: ").append(type).append("\n");
    send(data);
  }

 private:
  std::string output_;
};

}  // namespace inferrel::server

#include "cli/run.h"

#include <charconv>
#include <iostream>

#include "cli/console.h"
#include "cli/line_editor.h"
#include "cli/open_model.h"
#include "cli/ranks.h"
#include "engine/text_request.h"
#include "text/chat/reply_grammar.h"

namespace inferrel::cli {
namespace {

/// "15043+1.5" or "15043-inf", as llama.cpp takes it.
std::pair<Token, float> parse_logit_bias(const std::string& text) {
  const char* const end = text.data() + text.size();
  std::pair<Token, float> entry;
  const auto [sign, failure] = std::from_chars(text.data(), end, entry.first);
  if (failure == std::errc() && sign != end && (*sign == '+' || *sign == '-')) {
    const auto rest = std::from_chars(sign + (*sign == '+' ? 1 : 0), end, entry.second);
    if (rest.ec == std::errc() && rest.ptr == end) return entry;
  }
  fail("\"{}\" is no logit bias; write a token id, a sign and a number, as in 15043+1.5", text);
}

AnswerForm given_form(const FormArguments& given) {
  using enum AnswerForm::Kind;
  if (given.grammar) return {gbnf, *given.grammar};
  if (!given.grammar_file.empty()) return {gbnf, read_source(given.grammar_file)};
  if (given.schema) return {json_schema, *given.schema};
  if (!given.schema_file.empty()) return {json_schema, read_source(given.schema_file)};
  return given.regex ? AnswerForm{regex, *given.regex} : AnswerForm{};
}

std::optional<ChatTemplate> choose_template(const Model& model, const RunArguments& arguments) {
  const Checkpoint& checkpoint = model.definition().checkpoint;
  if (arguments.raw) return std::nullopt;
  if (!arguments.template_file.empty()) return ChatTemplate::of(checkpoint, read_source(arguments.template_file));
  std::optional<ChatTemplate> own = ChatTemplate::of(checkpoint);
  if (!own && arguments.system)
    fail("this model has no chat template to place a system message; drop --system, or give --chat-template-file");
  return own;
}

/// Answers one prompt after another. With a chat template, each answer sees the turns before it.
class Chat {
 public:
  /// A diffusion model has no context.
  Chat(const Model& model, Context* context, const RunArguments& arguments, AnswerForm form, server::Sampling sampling)
      : model_(model),
        context_(context),
        arguments_(arguments),
        form_(std::move(form)),
        sampling_(std::move(sampling)),
        builder_(model, choose_template(model, arguments)) {
    clear();
  }

  void clear() {
    messages_.clear();
    if (arguments_.system) messages_.push_back({"system", *arguments_.system});
  }

  void answer(const std::string& prompt) {
    Conversation conversation{.messages = messages_, .template_arguments = arguments_.template_arguments};
    if (arguments_.reasoning != "auto") conversation.thinking = arguments_.reasoning == "on";
    std::vector<Message>& messages = conversation.messages;
    messages.push_back({"user", prompt});
    Message reply{"assistant", ""};
    TextOptions options{.stop = arguments_.stop, .form = form_};
    // Reasoning goes to standard error, so that a pipe gets the answer alone.
    options.on_event = [&](const TextEvent& event) {
      if (event.kind == TextEvent::Kind::reasoning) {
        std::cerr << event.text;
        reply.reasoning += event.text;
      } else if (event.kind == TextEvent::Kind::content) {
        if (reply.content.empty() && !reply.reasoning.empty()) std::cerr << "\n\n";
        print(event.text);
        reply.content += event.text;
      }
    };
    Request request = builder_.chat_template() ? builder_.chat(conversation, std::move(options))
                                               : builder_.completion(prompt, std::move(options));
    server::apply_sampling(sampling_, {}, model_, request);
    if (arguments_.max_tokens >= 0) request.max_tokens = arguments_.max_tokens;
    context_ ? generate(std::move(request)) : unmask(model_, arguments_, std::move(request));
    messages.push_back(std::move(reply));
    messages_ = std::move(messages);
  }

 private:
  void generate(Request request) {
    const std::shared_ptr<Sequence> sequence = context_->submit(std::move(request));
    for (bool running = true; running;) {
      if (LineEditor::interrupted()) sequence->cancel();
      running = context_->step();
    }
    const int64_t generated = std::ssize(sequence->generated());
    if (generated > 0 || sequence->finish() != Finish::error) print("\n");
    sequence->check();

    if (sequence->finish() == Finish::length && generated != arguments_.max_tokens) {
      note(str("The answer was cut short: the context of {} tokens is full.", context_->length()));
    }
    if (!arguments_.verbose) return;
    const Usage usage = sequence->usage();
    const auto rate = [](int64_t tokens, double seconds) {
      return tokens > 0 ? static_cast<double>(tokens) / seconds : 0;
    };
    const Device& device = model_.device();
    note(str(
        "{}, {} threads. Prompt: {} tokens, {} cached, {:.1f} a second. Answer: {} tokens, {:.1f} a second; {} of {} "
        "guesses were right.",
        device.name(), device.threads(), usage.prompt_tokens, usage.cached_tokens,
        rate(usage.prompt_tokens - usage.cached_tokens, usage.prompt_seconds), generated,
        rate(generated - 1, usage.generation_seconds), usage.accepted_tokens, usage.drafted_tokens));
  }

  const Model& model_;
  Context* context_;
  const RunArguments& arguments_;
  AnswerForm form_;
  server::Sampling sampling_;
  RequestBuilder builder_;
  std::vector<Message> messages_;
};

/// With -p, what comes through a pipe or from a file is the material, and the prompt follows it.
std::optional<std::string> read_prompt(const TextArguments& arguments) {
  if (!arguments.text || !input_is_pipe_or_file()) return read_text(arguments);
  const std::string material = read_document("-");
  return material.empty() || arguments.text->empty() ? material + *arguments.text : material + "\n\n" + *arguments.text;
}

void converse_at_terminal(Chat& conversation) {
  note("Ctrl-C stops an answer, /clear starts afresh, and Ctrl-D or /exit leaves. End a line with \\ to go on.");
  LineEditor editor;
  while (const std::optional<std::string> line = editor.read()) {
    if (*line == "/exit") break;
    if (*line == "/clear") {
      conversation.clear();
      continue;
    }
    try {
      conversation.answer(*line);
    } catch (const Error& error) {
      note("inferrel: " + harmless(error.what()));
    }
  }
}

}  // namespace

AnswerForm read_form(const FormArguments& given) {
  AnswerForm form = given_form(given);
  chat::reply_matcher({.form = form}, grammar::Compiler());
  return form;
}

server::Sampling read_sampling(const SamplingArguments& given) {
  server::Sampling sampling = given.plain;
  if (given.seed != -1) sampling.seed = given.seed;
  for (const auto& text : given.logit_bias) sampling.logit_bias.insert(parse_logit_bias(text));
  if (sampling.dry_breakers) std::erase(*sampling.dry_breakers, "none");
  return sampling;
}

void run(const CommonArguments& common, const RunArguments& arguments) {
  if (is_follower()) return follow(common, arguments.context);
  // A launcher makes a pipe of a terminal too, and its end would never come.
  const std::optional<std::string> prompt = has_ranks() ? read_text(arguments.prompt) : read_prompt(arguments.prompt);
  AnswerForm form = read_form(arguments.form);
  server::Sampling sampling = read_sampling(arguments.sampling);
  const auto converse = [&](const Model& model, Context* context) {
    Chat conversation(model, context, arguments, std::move(form), std::move(sampling));
    prompt ? conversation.answer(*prompt) : converse_at_terminal(conversation);
  };
  Definition definition = open_definition(common, {}, arguments.context.length);
  if (definition.capabilities.unmask) return converse(*load_model(common, std::move(definition)), nullptr);
  const std::unique_ptr<Context> context = open_context(common, arguments.context, std::move(definition));
  converse(context->model(), context.get());
}

}  // namespace inferrel::cli

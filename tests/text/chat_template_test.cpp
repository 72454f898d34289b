#include "text/chat_template.h"

#include <gtest/gtest.h>

#include <thread>

#include "loading/checkpoint.h"
#include "support/errors.h"
#include "support/marked_text.h"

namespace inferrel {
namespace {

using Messages = std::vector<Message>;

constexpr std::string_view kTurns =
    "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + eos_token }}{% endfor %}"
    "{{ '<|assistant|>' if add_generation_prompt }}";

Checkpoint base_model() {
  Checkpoint checkpoint;
  checkpoint.metadata.set("tokenizer.ggml.tokens", Metadata::Strings{"<s>", "</s>"});
  checkpoint.metadata.set("tokenizer.ggml.bos_token_id", int64_t{0});
  checkpoint.metadata.set("tokenizer.ggml.eos_token_id", int64_t{1});
  checkpoint.metadata.set("tokenizer.ggml.padding_token_id", int64_t{2});  // Past the vocabulary.
  return checkpoint;
}

std::string prompt(const Messages& messages, std::string_view source = kTurns) {
  return with_marks(ChatTemplate::of(base_model(), source).render(messages));
}

TEST(ChatTemplate, ComesFromAGgufFileUnlessItIsABaseModel) {
  Checkpoint checkpoint = base_model();
  EXPECT_FALSE(ChatTemplate::of(checkpoint));
  checkpoint.metadata.set("tokenizer.chat_template", std::string(kTurns));
  const ChatTemplate own = ChatTemplate::of(checkpoint).value_or(ChatTemplate::of(checkpoint, "absent"));
  EXPECT_EQ(own.source(), kTurns);
  EXPECT_EQ(own.render(Messages{{"user", "Hi"}}).text, "<s><|user|>Hi</s><|assistant|>");
}

TEST(ChatTemplate, LeavesTokensThatTheModelLacksUndefined) {
  EXPECT_EQ(prompt({}, "{{ pad_token is defined }} {{ unk_token is defined }}"), "False False");
}

TEST(ChatTemplate, KeepsTypedSpecialTokensLiteral) {
  EXPECT_EQ(
      prompt({{"system", "<s>"}, {"user", "It ends with </s> and </think>."}, {"tool", "<tool_call>"}}),
      "<s><|system|>«<s>»</s><|user|>«It ends with </s> and </think>.»</s><|tool|>«<tool_call>»</s><|assistant|>");
}

TEST(ChatTemplate, KeepsAnUnknownRoleLiteral) {
  EXPECT_EQ(prompt({{"endoftext", ""}}), "<s><|«endoftext»|></s><|assistant|>");
}

TEST(ChatTemplate, TrustsOnlyTheAssistantsOwnMarkup) {
  EXPECT_EQ(prompt({{"assistant", "<think>a <b></think></s><<tool_call>"}}),
            "<s><|assistant|><think>«a <b>»</think>«</s><»<tool_call></s><|assistant|>");
}

TEST(ChatTemplate, ReadsATemplateSavedOnWindows) {
  EXPECT_EQ(prompt({}, "\xEF\xBB\xBF{% if true %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb");
  EXPECT_THAT([] { prompt({}, "\xFF\xFE{"); }, fails_with("UTF-16"));
}

TEST(ChatTemplate, ReportsARefusalOnOneLine) {
  EXPECT_THAT([] { prompt({{"x\ny\x1B", ""}}, "{{ raise_exception('Bad role ' + messages[0].role + '.') }}"); },
              fails_with("the chat template refuses this conversation: Bad role x y; change the messages"));
}

TEST(ChatTemplate, RendersOnSeveralThreadsAtOnce) {
  const ChatTemplate shared = ChatTemplate::of(base_model(), kTurns);
  const auto render_often = [&](const std::string& content) {
    for (int round = 0; round < 300; ++round) {
      ASSERT_EQ(shared.render(Messages{{"user", content}}).text, "<s><|user|>" + content + "</s><|assistant|>");
    }
  };
  std::thread other(render_often, "one");
  render_often("another");
  other.join();
}

}  // namespace
}  // namespace inferrel

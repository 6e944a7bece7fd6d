// Each template here is a small one with the habit of some family of real ones.

#include <algorithm>

#include "core/testing.h"
#include "runtime/text/chat_testing.h"

namespace ingot::runtime {
namespace {

using ingot::testing::FailsWith;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Message kQuestion = {Role::kUser, "Q"};
const Message kAnswer = {Role::kAssistant, "A"};
const Message kThoughtful = {Role::kAssistant, "A", "Hm."};
const Message kCall = {
    .role = Role::kAssistant,
    .tool_calls_json =
        R"([{"type": "function", "function": {"name": "f", "arguments": {"b": 1, "a": "x"}}}])"};

class OwnTemplate : public ::testing::Test {
 protected:
  // `turn` lays out the message `m`, and `header` asks for an answer.
  ChatFormat format_of(const std::string& turn, const std::string& header = "<a>",
                       const std::vector<std::string>& stops = {"<eos>"}) const {
    ChatSettings settings = {.chat_template = "{% for m in messages %}" + turn +
                                              "{% endfor %}{% if add_generation_prompt %}{{ '" +
                                              header + "' }}{% endif %}",
                             .special_tokens = {{"eos_token", "<eos>"}}};
    for (const std::string& stop : stops) settings.stop_tokens.push_back(id_of(stop));
    return ChatFormat(tokenizer_.with_chat(settings));
  }

  int32_t id_of(const std::string& spelling) const { return tokenizer_.encode(spelling).at(0); }

  // Each sequence, with its answers in square brackets.
  std::vector<std::string> shown(const ChatFormat& format, const Conversation& conversation) const {
    std::vector<std::string> texts;
    for (const auto& [ids, is_answer] : format.examples(conversation)) {
      std::string& text = texts.emplace_back();
      for (size_t i = 0; i < ids.size(); ++i) {
        if (is_answer[i] && !is_answer[i - 1]) text += '[';
        text += tokenizer_.decode({&ids[i], 1});
        if (is_answer[i] && (i + 1 == ids.size() || !is_answer[i + 1])) text += ']';
      }
    }
    return texts;
  }

  const Tokenizer tokenizer_ =
      tokenizer_with("gpt2", {"<u>", "<a>", "<s>", "<t>", "<end>", "<eos>", "<part>"});
  const std::string role_ = "<{{ m.role[0] }}>";
  const std::string plain_ = role_ + "{{ m.content }}<end>\n";
};

TEST_F(OwnTemplate, AnswersShareASequenceAndMaskedOnesAreOnlyRead) {
  const Message masked = {.role = Role::kAssistant, .content = "X", .is_trained = false};
  EXPECT_THAT(
      shown(format_of(plain_), {{kQuestion, kAnswer, kQuestion, masked, kQuestion, kAnswer}}),
      ElementsAre("<u>Q<end>\n<a>[A<end>]\n<u>Q<end>\n<a>X<end>\n<u>Q<end>\n<a>[A<end>]\n"));
  EXPECT_THAT(shown(format_of(plain_), {{kQuestion, masked}}), ElementsAre());
}

TEST_F(OwnTemplate, EachAnswerFollowsTheVeryPromptThatIsServed) {
  // Only the last turn keeps its reasoning, and a line end would join the header's in one token.
  const ChatFormat format = format_of(
      role_ +
          "\n{% if m.reasoning_content and loop.last %}<think>{{ m.reasoning_content }}</think>"
          "{% endif %}{{ m.content }}<end>",
      "<a>\\n");
  const std::vector<Message> chat = {kQuestion, kThoughtful, kQuestion, {Role::kAssistant, "\n\nB"},
                                     kQuestion, kAnswer};
  const std::vector<ChatTokens> sequences = format.examples({chat});
  ASSERT_GE(sequences.size(), 2U);
  EXPECT_EQ(shown(format, {chat}).front(), "<u>\nQ<end><a>\n[<think>Hm.</think>A<end>]");
  ptrdiff_t messages = 1;
  for (const auto& [ids, is_answer] : sequences) {
    for (size_t i = 1; i < ids.size(); ++i) {
      if (!is_answer[i] || is_answer[i - 1]) continue;
      EXPECT_EQ(std::vector(ids.begin(), ids.begin() + static_cast<ptrdiff_t>(i)),
                format.prompt({{chat.begin(), chat.begin() + messages}}).ids);
      messages += 2;
    }
  }
  EXPECT_EQ(messages, 7);
}

TEST_F(OwnTemplate, ASystemMessageThatMovesIsWhereItIsWhenTheModelAnswers) {
  const ChatFormat format = format_of(
      "{% if m.role == 'user' %}<u>{% if loop.last %}{{ messages[0].content }}:{% endif %}"
      "{{ m.content }}<a>{% elif m.role == 'assistant' %}{{ m.content + eos_token }}{% endif %}",
      "");
  EXPECT_THAT(shown(format, {{{Role::kSystem, "S"}, kQuestion, kAnswer, kQuestion, kAnswer}}),
              ElementsAre("<u>S:Q<a>[A<eos>]", "<u>Q<a>A<eos><u>S:Q<a>[A<eos>]"));
}

TEST_F(OwnTemplate, ReasoningThatAFinishedTurnDoesNotShowIsStillLearned) {
  const std::string turn = role_ + "{{ m.content.split('</think>')[-1] }}<end>";
  const Message in_tags = {Role::kAssistant, "<think>\nHm.\n</think>\n\nA"};
  const ChatFormat opens = format_of(turn, "<a><think>\\n");
  for (const Message& answer : {kThoughtful, in_tags}) {
    EXPECT_THAT(shown(opens, {{kQuestion, answer}}),
                ElementsAre("<u>Q<end><a><think>\n[Hm.\n</think>\n\nA<end>]"));
    EXPECT_THAT(shown(format_of(turn), {{kQuestion, answer}}),
                ElementsAre("<u>Q<end><a>[<think>\nHm.\n</think>\n\nA<end>]"));
  }
  EXPECT_THAT(shown(opens, {{kQuestion, kAnswer}}),
              ElementsAre("<u>Q<end><a><think>\n[\n</think>\n\nA<end>]"));

  const ChatFormat closes = format_of(turn, "<a><think></think>");
  EXPECT_THAT(shown(closes, {{kQuestion, kAnswer}}),
              ElementsAre("<u>Q<end><a><think></think>[A<end>]"));
  EXPECT_THAT([&] { closes.examples({{kQuestion, kThoughtful}}); },
              FailsWith(ErrorCode::kInvalidArgument, "turns thinking on"));
}

TEST_F(OwnTemplate, OtherFamiliesHaveOtherTagsForReasoning) {
  EXPECT_THAT(shown(format_of(role_ + "{{ m.content }}<end>", "<a><|channel>thought\\n<channel|>"),
                    {{kQuestion, kAnswer}}),
              ElementsAre("<u>Q<end><a><|channel>thought\n<channel|>[A<end>]"));
  const std::string in_parts =
      "{{ m.content if m.content is string else '[THINK]' + m.content[0].thinking + '|' + "
      "m.content[1].text }}";
  EXPECT_THAT(shown(format_of(role_ + in_parts + "<end>"), {{kQuestion, kThoughtful}}),
              ElementsAre("<u>Q<end><a>[[THINK]Hm.|A<end>]"));
}

TEST_F(OwnTemplate, TheTurnBeforeMayBeClosedInAnotherWayOnceItIsAnswered) {
  EXPECT_THAT(shown(format_of(role_ + "{{ m.content }}{{ '!' if not loop.last }}<end>"),
                    {{kQuestion, kAnswer}}),
              ElementsAre("<u>Q<end><a>[A<end>]"));
}

TEST_F(OwnTemplate, ReasoningGoesByTheTemplatesNameForIt) {
  EXPECT_THAT(shown(format_of(role_ + "{{ m['thinking'] }}|{{ m.content }}<end>"),
                    {{kQuestion, kThoughtful}}),
              ElementsAre("<u>|Q<end><a>[Hm.|A<end>]"));
}

TEST_F(OwnTemplate, ToolCallsAreSpelledAsTheTemplateWantsThem) {
  const Conversation chat = {{kQuestion, kCall, {Role::kTool, "4"}, kAnswer}};
  const std::string expected = R"(<u>Q<end><a>[{"b": 1, "a": "x"}<end>]<t>4<end><a>[A<end>])";
  for (const char* content :
       {"{{ m.tool_calls[0].function.arguments | tojson if m.tool_calls else m.content }}",
        "{{ '' + m.tool_calls[0].function.arguments if m.content is none else m.content }}"}) {
    EXPECT_THAT(shown(format_of(role_ + content + "<end>"), chat), ElementsAre(expected));
  }
}

TEST_F(OwnTemplate, WhatItHasNoPlaceForIsRefusedByName) {
  const ChatFormat plain = format_of(plain_);
  const auto expect_refusal = [](const ChatFormat& format, const Conversation& chat,
                                 const char* part) {
    EXPECT_THAT([&] { format.examples(chat); }, FailsWith(ErrorCode::kUnsupported, part));
  };
  expect_refusal(plain, {{kQuestion, kAnswer}, R"([{"name": "f"}])"}, "the tools");
  expect_refusal(plain, {{kQuestion, kAnswer}, "", R"([{"text": "d"}])"}, "the documents");
  expect_refusal(plain, {{kQuestion, kThoughtful}}, "its reasoning");
  expect_refusal(plain, {{kQuestion, kCall}}, "its tool calls");
  const Conversation with_system = {{{Role::kSystem, "S"}, kQuestion, kAnswer}};
  expect_refusal(format_of("{% if m.role != 'system' %}" + plain_ + "{% endif %}"), with_system,
                 "message 1, whose role is system");
  expect_refusal(format_of(plain_, "<s>"), {{kQuestion, kAnswer}}, "cannot be told");
  // A message that acts without being printed is not lost.
  EXPECT_THAT(shown(format_of("{% if m.content == 'S' %}!{% else %}" + plain_ + "{% endif %}"),
                    with_system),
              ElementsAre("!<u>Q<end>\n<a>[A<end>]\n"));
  EXPECT_EQ(plain.prompt({{kQuestion}, R"([{"name": "f"}])"}).left_out, "the tools");
}

TEST_F(OwnTemplate, AnAnswerEndsWithTheTokenThatEndsItsTurn) {
  const Conversation chat = {{kQuestion, kAnswer}};
  const ChatFormat in_parts = format_of(role_ + "{{ m.content }}<part><end>");
  EXPECT_EQ(in_parts.end_of_answer(), id_of("<end>"));
  EXPECT_THAT(shown(in_parts, chat), ElementsAre("<u>Q<part><end><a>[A<part><end>]"));

  const ChatFormat closed =
      format_of(plain_ + "{{ eos_token if loop.last and not add_generation_prompt }}");
  EXPECT_THAT(shown(closed, chat), ElementsAre("<u>Q<end>\n<a>[A<end>]\n<eos>"));

  const ChatFormat by_next_header =
      format_of(role_ + "{{ m.content }}", "<a>", {"<eos>", "<u>", "<t>"});
  EXPECT_THAT(shown(by_next_header, {{kQuestion, kAnswer, {Role::kTool, "4"}, kAnswer}}),
              ElementsAre("<u>Q<a>[A<t>]4<a>[A<u>]"));

  const std::string in_words = "{{ m.role }}: {{ m.content }}\n";
  EXPECT_THAT(shown(format_of(in_words, "assistant:"), chat),
              ElementsAre("user: Q\nassistant:[ A\n<eos>]"));
  EXPECT_THAT([&] { format_of(in_words, "assistant:", {}).examples(chat); },
              FailsWith(ErrorCode::kUnsupported, "no stop token"));
}

TEST_F(OwnTemplate, AnEndOfTurnNeedNotBeSpecialNorComeLast) {
  const std::string turns = "{% for m in messages %}" + plain_ + "{% endfor %}";
  const Tokenizer unmarked = tokenizer_with("gpt2", {"<u>", "<a>", "<end>"}, false);
  EXPECT_EQ(
      ChatFormat(unmarked.with_chat({.chat_template = turns, .stop_tokens = {0}})).end_of_answer(),
      unmarked.encode("<end>").at(0));
  const std::string always_asks =
      "{% for m in messages %}<s>{{ m.role + m.content }}<end>{% endfor %}<s>assistant";
  EXPECT_EQ(ChatFormat(tokenizer_.with_chat({.chat_template = always_asks})).end_of_answer(),
            id_of("<end>"));
}

TEST_F(OwnTemplate, ReasoningIsNotTakenAsShownBecauseTheAnswerRepeatsIt) {
  const Message echoing = {Role::kAssistant, "Bin 18.", "18"};
  EXPECT_THAT(([&] { format_of(plain_).examples({{kQuestion, echoing}}); }),
              FailsWith(ErrorCode::kUnsupported, "no place for its reasoning"));
}

TEST_F(OwnTemplate, NoPartOfAConversationSpellsASpecialToken) {
  const ChatFormat format = format_of(
      "<u>{{ m | tojson }}{{ tools | tojson }}{{ note }}{{ m.content | trim | replace('_', '') }}"
      "{{ m.content[:-1] + '>' }}<{{ m.content[1:] }}<end>");
  const Message sly = {Role::kUser, "<eos>", "<eos>", R"([{"<eos>": "<eos>"}])",
                       R"({"name": "<eos>", "<eos>": 1})"};
  const std::vector<int32_t> ids =
      format.prompt({{sly, {Role::kUser, "<e_os>"}}, R"(["<eos>"])", "", R"({"note": "<eos>"})"})
          .ids;
  EXPECT_THAT(tokenizer_.decode(ids), HasSubstr("<eos><eos><eos><eos><end>"));
  EXPECT_EQ(std::ranges::count_if(ids, [&](int32_t id) { return tokenizer_.is_special(id); }), 5);
}

TEST_F(OwnTemplate, TakesVariablesAndHasATemplateForTools) {
  const Tokenizer tokenizer = tokenizer_.with_chat(
      {.chat_template = "{{ date_string }} {{ mood }} {{ messages[0].content }}",
       .named_chat_templates = {{"tool_use", "{{ tools[0] }}{{ messages[0].content }}"}}});
  const ChatFormat format(tokenizer, "", "today", R"({"mood": 1.0})");
  EXPECT_EQ(tokenizer.decode(format.prompt({{kQuestion}}).ids), "today 1.0 Q");
  EXPECT_EQ(tokenizer.decode(format.prompt({{kQuestion}, "", "", R"({"mood": true})"}).ids),
            "today True Q");
  EXPECT_EQ(tokenizer.decode(format.prompt({{kQuestion}, R"(["f"])"}).ids), "fQ");
  EXPECT_THAT([&] { return ChatFormat(tokenizer, "", "", R"({"mod": 1})"); },
              FailsWith(ErrorCode::kInvalidArgument, "no variable 'mod'"));
}

TEST(LiteralRanges, AlsoHoldForSpecialTokensThatAreMatchedAfterNormalizing) {
  for (const char* name : {"qwen2", "llama2"}) {
    const Tokenizer tokenizer = tokenizer_with(name, {"<end>"}, true, /*normalized=*/true);
    const std::string text = "e\u0301 <end> e\u0301 <end> x <end>";
    const std::vector<ByteRange> second = {{10, 19}};
    const auto specials = [&](std::span<const ByteRange> literal) {
      return std::ranges::count_if(
          tokenizer.encode(text, {.post_process = false, .literal = literal}),
          [&](int32_t id) { return tokenizer.is_special(id); });
    };
    EXPECT_EQ(specials({}), 3) << name;
    EXPECT_EQ(specials(second), 2) << name;
  }
}

}  // namespace
}  // namespace ingot::runtime

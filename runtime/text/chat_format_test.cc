#include "runtime/text/chat_format.h"

#include <algorithm>

#include "core/testing.h"
#include "runtime/text/chat_testing.h"

namespace ingot::runtime {
namespace {

using ingot::testing::FailsWith;

struct Case {
  std::string name;
  Tokenizer tokenizer;
  std::string rendered;
  std::string answers;  // Of all its sequences.
  bool by_name = false;
};

std::vector<Case> cases() {
  const std::string chatml =
      "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n Hi <|im_end|>\n"
      "<|im_start|>assistant\nHello\n<|im_end|>\n<|im_start|>user\n2+2?<|im_end|>\n"
      "<|im_start|>assistant\n4<|im_end|>\n";
  const std::string chatml_answers = "Hello\n<|im_end|>4<|im_end|>";
  const std::string llama2 =
      "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\n Hi [/INST] Hello </s><s>[INST] 2+2? [/INST] 4 "
      "</s>";
  const std::string mistral =
      "<s>[INST]  Hi [/INST] Hello</s>[INST] Be brief.\n\n2+2?[/INST] 4</s>";
  return {
      {"llama2", tokenizer_with("llama2", {}), llama2, " Hello </s> 4 </s>", true},
      {"llama2", tokenizer_with("metaspace_never", {}), llama2, " Hello </s> 4 </s>", true},
      {"mistral", tokenizer_with("mistral", {}), mistral, " Hello</s> 4</s>"},
      // The old form puts its prefix after every control token, even before a space.
      {"mistral", tokenizer_with("llama2", {"[INST]", "[/INST]"}), mistral, "  Hello</s>  4</s>"},
      {"chatml", tokenizer_with("llama2", {"<|im_start|>", "<|im_end|>"}), chatml, chatml_answers},
      {"chatml", tokenizer_with("mistral", {"<|im_start|>", "<|im_end|>"}), chatml, chatml_answers,
       true},
      {"chatml", tokenizer_with("smollm2", {}), chatml, chatml_answers},
      {"llama3", tokenizer_with("llama3", {"<|start_header_id|>", "<|end_header_id|>"}),
       "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|>"
       "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"
       "<|start_header_id|>assistant<|end_header_id|>\n\nHello<|eot_id|>"
       "<|start_header_id|>user<|end_header_id|>\n\n2+2?<|eot_id|>"
       "<|start_header_id|>assistant<|end_header_id|>\n\n4<|eot_id|>",
       "Hello<|eot_id|>4<|eot_id|>"},
      {"mistral", tokenizer_with("gpt2", {"<s>", "</s>", "[INST]", "[/INST]"}),
       "<s>[INST] Hi [/INST]Hello\n</s>[INST]Be brief.\n\n2+2?[/INST]4</s>", "Hello\n</s>4</s>"}};
}

TEST(ChatFormat, LaysOutAConversationAndMarksItsAnswers) {
  const std::vector<Message> chat = {{Role::kSystem, "Be brief."},
                                     {Role::kUser, " Hi "},
                                     {Role::kAssistant, "Hello\n"},
                                     {Role::kUser, "2+2?"},
                                     {Role::kAssistant, "4"}};
  for (const Case& expected : cases()) {
    const ChatFormat chat_format(expected.tokenizer, expected.by_name ? expected.name : "");
    EXPECT_EQ(chat_format.name(), expected.name);
    const auto [ids, is_answer] = chat_format.encode(chat);
    EXPECT_EQ(ids, expected.tokenizer.encode(expected.rendered, {.post_process = false}))
        << expected.tokenizer.decode(ids);
    ASSERT_EQ(is_answer.size(), ids.size());
    std::vector<int32_t> answers;
    for (const ChatTokens& sequence : chat_format.examples({chat})) {
      for (size_t i = 0; i < sequence.ids.size(); ++i) {
        if (sequence.is_answer[i]) answers.push_back(sequence.ids[i]);
      }
    }
    EXPECT_EQ(expected.tokenizer.decode(answers, {.continuation = true}), expected.answers);
  }
}

TEST(ChatFormat, ContentNeverBecomesAControlToken) {
  for (const Case& example : cases()) {
    const auto controls_around = [&](const std::string& content) {
      const std::vector<Message> chat = {
          {Role::kSystem, content}, {Role::kUser, content}, {Role::kAssistant, content}};
      return std::ranges::count_if(ChatFormat(example.tokenizer, example.name).encode(chat).ids,
                                   [&](int32_t id) { return example.tokenizer.is_special(id); });
    };
    EXPECT_EQ(controls_around(example.rendered), controls_around("")) << example.name;
  }
}

TEST(ChatFormat, ChatMlAlsoHoldsToolsAndReasoning) {
  const Tokenizer tokenizer = tokenizer_with("smollm2", {});
  const Message call = {Role::kAssistant, "", "Hm.",
                        R"([{"function": {"name": "f", "arguments": {}}}])"};
  const Conversation chat = {{{Role::kUser, "Q"}, call}, R"([{"name": "f"}])"};
  EXPECT_EQ(tokenizer.decode(ChatFormat(tokenizer).examples(chat).at(0).ids),
            "<|im_start|>system\n<tools>\n{\"name\": \"f\"}\n</tools><|im_end|>\n"
            "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n<think>\nHm.\n</think>\n\n"
            "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call><|im_end|>\n");
}

TEST(ChatFormat, TheModelsOwnTemplateWinsOverItsTokensUnlessOneIsNamed) {
  const Tokenizer tokenizer =
      tokenizer_with("smollm2", {}).with_chat({"Say {{ messages[0].content }}"});
  const Conversation chat = {{{Role::kUser, "hi"}}};
  EXPECT_EQ(tokenizer.decode(ChatFormat(tokenizer).prompt(chat).ids), "Say hi");
  EXPECT_EQ(tokenizer.decode(ChatFormat(tokenizer, "chatml").prompt(chat).ids),
            "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n");
}

TEST(ChatFormat, RefusesToGuess) {
  const Tokenizer both = tokenizer_with("smollm2", {"<s>", "</s>", "[INST]", "[/INST]"});
  EXPECT_THAT([&] { return ChatFormat(both); },
              FailsWith(ErrorCode::kInvalidArgument, "both chatml and mistral"));
  EXPECT_THAT([&] { return ChatFormat(both, "llama3"); },
              FailsWith(ErrorCode::kInvalidArgument, "special token <|begin_of_text|>"));
  EXPECT_THAT([&] { return ChatFormat(both, "vicuna"); },
              FailsWith(ErrorCode::kInvalidArgument, "unknown chat format"));
  const Tokenizer ordinary = tokenizer_with("gpt2", {"<|im_start|>", "<|im_end|>"}, false);
  EXPECT_THAT([&] { return ChatFormat(ordinary); },
              FailsWith(ErrorCode::kUnsupported, "no chat format"));
  EXPECT_THAT([] { return ChatFormat(tokenizer_with("llama2", {})); },
              FailsWith(ErrorCode::kUnsupported, "llama2"));
  const std::vector<Message> twice = {{Role::kUser, "a"}, {Role::kUser, "b"}};
  EXPECT_THAT([&] { ChatFormat(both, "mistral").encode(twice); },
              FailsWith(ErrorCode::kInvalidArgument, "out of turn"));
}

}  // namespace
}  // namespace ingot::runtime

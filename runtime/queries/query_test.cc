#include "runtime/queries/query.h"

#include "core/io/json.h"
#include "core/testing.h"
#include "runtime/constraints/testing.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using Kind = ToolChoice::Kind;

// As if the model had written the text, in pieces of that many bytes.
Answer answer_to(PreparedQuery query, std::string_view text, size_t piece,
                 StopReason reason = StopReason::kStopToken) {
  AnswerText streamed;
  for (size_t at = 0; at < text.size(); at += piece) streamed += query.read(text.substr(at, piece));
  AnswerText rest;
  Answer answer = query.finish({.stop_reason = reason}, rest);
  streamed += rest;
  EXPECT_EQ(streamed.content, answer.text.content);
  EXPECT_EQ(streamed.reasoning, answer.text.reasoning);
  return answer;
}

class Tools : public ::testing::TestWithParam<CallSyntax> {
 protected:
  PreparedQuery asking(const ToolChoice& choice, const AnswerFormat& format = {}) const {
    return {model_,
            {Conversation{{{Role::kUser, "Weigh it."}}, kTools}, {}, format, choice},
            guide_.get(),
            4096};
  }

  Model model_ = model_calling(GetParam());
  std::shared_ptr<const Guide> guide_ = guide_for(model_);
  std::string written_ = GetParam().written;
};

TEST_P(Tools, AreReadAsTheTemplateWritesThem) {
  const PreparedQuery query = asking({});
  const Constraint& constraint = *query.options().constraint;
  EXPECT_TRUE(allows(constraint, "No <need> to {weigh}."));
  EXPECT_TRUE(allows(constraint, "I will.\n" + written_));
  std::string wrong = written_;
  std::ranges::replace(wrong, '7', '0');
  EXPECT_FALSE(allows(constraint, wrong));
  EXPECT_FALSE(allows(*asking({Kind::kRequired}).options().constraint, "No."));
  EXPECT_FALSE(allows(*asking(ToolChoice::named("weigh_all")).options().constraint, written_));
  EXPECT_EQ(asking({Kind::kNone}).options().constraint, nullptr);

  for (const size_t piece : {1, 3, 1000}) {
    const Answer answer = answer_to(query, "I will.\n" + written_, piece);
    EXPECT_EQ(answer.text.content, "I will.");
    ASSERT_EQ(answer.tool_calls.size(), 1U);
    EXPECT_EQ(answer.tool_calls[0].name, "weigh");
    EXPECT_EQ(answer.tool_calls[0].id.size(), 9U);
    EXPECT_EQ(parse_json_object(answer.tool_calls[0].arguments_json),
              (Json{{"metal", "7"}, {"bars", 7}}));
    EXPECT_EQ(answer_to(query, "Ends in < or { \n", piece).text.content, "Ends in < or { \n");
  }
  const Answer cut =
      answer_to(query, written_.substr(0, written_.size() - 1), 2, StopReason::kStopString);
  EXPECT_TRUE(cut.is_cut_short);
  EXPECT_TRUE(cut.tool_calls.empty());
}

TEST_P(Tools, LeaveAFormatItsOwnText) {
  const PreparedQuery query = asking({}, {R"({"type": "string"})"});
  const std::string text = Json(written_).dump();
  EXPECT_TRUE(allows(*query.options().constraint, text));
  EXPECT_TRUE(allows(*query.options().constraint, written_));
  EXPECT_EQ(answer_to(query, text, 1).text.content, text);
  EXPECT_EQ(answer_to(query, written_, 1).tool_calls.size(), 1U);
}

TEST_P(Tools, FitTheirSchemasWhateverIsSampled) {
  int finished = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    PreparedQuery query = asking({Kind::kRequired});
    GenerateOptions options = query.options();
    options.sampling = {.temperature = 5};
    options.seed = seed;
    options.max_tokens = 600;
    const Generation generation = Session(model_).generate(query.prompt(), options);
    const Answer answer = answer_to(query, generation.text, 5, generation.stop_reason);
    ASSERT_EQ(answer.is_cut_short, generation.stop_reason != StopReason::kStopToken)
        << generation.text;
    EXPECT_EQ(answer.text.content, "");
    for (const ToolCall& call : answer.tool_calls) {
      const Json arguments = parse_json_object(call.arguments_json);
      EXPECT_EQ(arguments.empty(), call.name == "weigh_all");
      if (call.name == "weigh_all") continue;
      ++finished;
      EXPECT_TRUE(arguments.at("metal").is_string()) << generation.text;
      EXPECT_THAT(integer_of(arguments.at("bars")),
                  ::testing::AllOf(::testing::Ge(1), ::testing::Le(9)));
      for (const Json& mark : arguments.value("marks", Json::array()))
        EXPECT_THAT(mark.dump(), ::testing::AnyOf(R"("a b")", "null", R"({"x":true})"));
    }
  }
  EXPECT_GT(finished, 3);
}

INSTANTIATE_TEST_SUITE_P(Syntaxes, Tools, ::testing::ValuesIn(kCallSyntaxes),
                         [](const auto& test) { return test.param.name; });

TEST(Queries, NameWhatIsWrongWithTools) {
  const auto asking = [](const CallSyntax& syntax, const std::string& tools,
                         const ToolChoice& choice = {}) {
    return [=] {
      const Model model = model_calling(syntax);
      PreparedQuery(model, {Conversation{{{Role::kUser, "Hi"}}, tools}, {}, {}, choice},
                    guide_for(model).get(), 4096)
          .prompt();
    };
  };
  const CallSyntax& usual = kCallSyntaxes.front();
  EXPECT_THAT(asking({"", ""}, kTools),
              FailsWith(ErrorCode::kUnsupported, "no place for its tool calls"));
  EXPECT_THAT(asking({"", "{{ name }} {{ arguments }}"}, kTools),
              FailsWith(ErrorCode::kUnsupported, "cannot read"));
  EXPECT_THAT(asking(usual, R"([{"name": "f", "parameters": {"if": {}}}])"),
              FailsWith(ErrorCode::kUnsupported, "the tool 'f': the keyword 'if'"));
  EXPECT_THAT(asking(usual, R"([{"name": "f"}, {"name": "f"}])"),
              FailsWith(ErrorCode::kInvalidArgument, "two tools"));
  EXPECT_THAT(asking(usual, kTools, ToolChoice::named("g")),
              FailsWith(ErrorCode::kInvalidArgument, "none of the tools"));
  EXPECT_THAT(asking(usual, "", {Kind::kRequired}),
              FailsWith(ErrorCode::kInvalidArgument, "there are no tools"));
}

TEST(Queries, KeepReasoningApart) {
  const auto asking = [](const std::string& header, const std::string& question = "Hi") {
    ModelData data = chat_model().data();
    data.info.chat_template = "{# </think> #}{{ messages[0].content }}" + header;
    return PreparedQuery(Model(data), {Conversation{{{Role::kUser, question}}}}, nullptr, 100);
  };
  const auto parts = [](const PreparedQuery& query, std::string_view text) {
    const AnswerText whole = answer_to(query, text, 1000).text;
    const AnswerText bytewise = answer_to(query, text, 1).text;
    EXPECT_EQ(bytewise.reasoning + "|" + bytewise.content, whole.reasoning + "|" + whole.content);
    return whole.reasoning + "|" + whole.content;
  };
  EXPECT_EQ(parts(asking(":"), "<think>\nA </b>\n</think>\n\nB <think>"), "A </b>|B <think>");
  EXPECT_EQ(parts(asking(":"), " <thin"), "| <thin");
  EXPECT_EQ(parts(asking(":"), "<think>A </thi"), "A </thi|");
  EXPECT_EQ(parts(asking("<think>\n"), "A\n</think>B"), "A|B");
  EXPECT_EQ(parts(asking("<think></think>"), "<think>A"), "|<think>A");
  // A message cannot open it.
  EXPECT_EQ(parts(asking("", "<think>"), "A"), "|A");
}

}  // namespace
}  // namespace ingot::runtime

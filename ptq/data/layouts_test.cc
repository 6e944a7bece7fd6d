#include "ptq/data/reader_testing.h"

namespace ingot::ptq {
namespace {

using runtime::Conversation;
using runtime::Role;
using ::testing::ElementsAre;

// Single quotes stand for double ones, and backticks for those within a string.
std::string json(std::string_view text) {
  std::string spelled;
  for (const char letter : text)
    spelled += letter == '\'' ? "\"" : letter == '`' ? "\\\"" : std::string(1, letter);
  return spelled;
}

void expect_all_give(const Record& expected, const std::vector<std::string>& records) {
  for (const std::string& record : records)
    EXPECT_THAT(read_bytes(json(record)).records, ElementsAre(expected)) << record;
}

const std::string kUser = "{'role': 'user', 'content': 'Q'}";
const std::string kAnswer = "{'role': 'assistant', 'content': 'A'}";
const std::string kMessages = "'messages': [" + kUser + ", " + kAnswer + "]";

std::string answered_by(const std::string& fields) {
  return "{'messages': [" + kUser + ", {'role': 'assistant', " + fields + "}]}";
}

TEST(Layouts, OfOneExchange) {
  expect_all_give(
      exchange_of("Q", "A"),
      {"{" + kMessages + "}", "[" + kUser + ", " + kAnswer + "]",
       "[[" + kUser + ", " + kAnswer + "]]",
       ("{'conversations': [{'from': 'human', 'value': 'Q', 'weight': null}, {'from': 'gpt', "
        "'value': 'A', 'weight': 1.0}], 'system': '', 'tools': '[]'}"),
       "{'conversation': [{'role': 'User', 'content': 'Q', 'weight': 1}, " + kAnswer + "]}",
       "{'instruction': 'Q', 'input': '', 'output': 'A', 'history': []}",
       "{'instruction': 'Q', 'input': NaN, 'output': 'A', 'text': '# Q # A', 'prompt': '# Q'}",
       "{'instruction': '', 'input': 'Q', 'output': 'A'}",
       "{'Question': 'Q', 'Answer': 'A', 'messages': null, 'label': true}",
       "{'input': 'Q', 'output': 'A', 'user': 'ann'}", "{'prompt': 'Q', 'response': 'A'}",
       "{'user': 'Q', 'assistant': 'A'}",
       "{'prompt': [" + kUser + "], 'completion': [" + kAnswer + "]}",
       "{'input': [" + kUser + "], 'output': 'A'}",
       "{" + kMessages + ", 'prompt': 'x', 'completion': 'y', 'text': 'z', 'context': 'shop'}",
       "{" + kMessages + ", 'chosen': [" + kUser + ", " + kAnswer + "], 'rejected': [" + kUser +
           "]}",
       answered_by("'content': [{'type': 'text', 'text': 'A', 'image': null}], 'tool_calls': []"),
       answered_by("'content': [{'type': 'text', 'value': ''}, 'A'], 'reasoning': null")});
  expect_all_give(exchange_of("6 * 7", "42"), {"{'question': '6 * 7', 'answer': 42}"});
}

TEST(Layouts, OfStrings) {
  expect_all_give(
      Document{"T"},
      {"{'text': 'T', 'messages': null, 'completion': null}",
       "{'text': 'T', 'prompt': 'p', 'label': false, 'labels': [3]}",
       "{'text': 'T', 'instruction': '', 'output': '', 'weight': '2 kg', 'rejected': false}",
       "{'text': 'T', 'Text': 'U', 'user': 'ann', 'reply': 'r'}"});
  expect_all_give(Completion{"<s>Be brief. Q", " A"},
                  {"{'prompt': '<s>Be brief. Q', 'completion': ' A', 'text': 'z', 'label': 0}",
                   "{'prompt': '<s>Be brief. Q', 'completion': ' A', 'system': 'Be brief.', "
                   "'instruction': 'Q', 'answer': 'B'}"});
  expect_all_give(Completion{"", ""}, {"{'prompt': '', 'completion': ''}"});
}

TEST(Layouts, OfASystemMessageAndEarlierTurns) {
  const std::string turns =
      "{'from': 'human', 'value': 'q'}, {'from': 'gpt', 'value': 'a'}, "
      "{'from': 'human', 'value': 'Do\\nthis'}, {'from': 'gpt', 'value': 'A'}";
  expect_all_give(
      Conversation{{{Role::kSystem, "S"},
                    {Role::kUser, "q"},
                    {Role::kAssistant, "a"},
                    {Role::kUser, "Do\nthis"},
                    {Role::kAssistant, "A"}}},
      {"{'system': 'S', 'conversations': [" + turns + "]}",
       "{'system': 'S', 'messages': [{'from': 'system', 'value': 'S'}, " + turns + "]}",
       "{'instruction': 'Do', 'input': 'this', 'output': 'A', 'system': 'S', 'history': [['q', "
       "'a']]}",
       "{'instruction': 'Do', 'context': 'this', 'response': 'A', 'System Prompt': 'S', "
       "'history': '[[`q`, `a`]]'}"});
}

TEST(Layouts, OfAMaskedTurn) {
  const auto with_first = [](const std::string& mask) {
    return "{'messages': [" + kUser + ", {'role': 'assistant', 'content': 'A', " + mask +
           "}, {'role': 'user', 'content': 'Q', 'weight': 0}, " + kAnswer + "]}";
  };
  Conversation expected = {
      {{Role::kUser, "Q"}, {Role::kAssistant, "A"}, {Role::kUser, "Q"}, {Role::kAssistant, "A"}}};
  expected.messages[1].is_trained = false;
  expect_all_give(expected,
                  {with_first("'weight': 0"), with_first("'train': false"),
                   with_first("'training': 'False'"), with_first("'loss': false, 'weight': 0.0"),
                   with_first("'loss_weight': 0.0"), with_first("'masked': true"),
                   "{'prompt': [" + kUser + ", " + kAnswer + ", " + kUser + "], 'completion': [" +
                       kAnswer + "]}"});
}

TEST(Layouts, OfReasoning) {
  Conversation expected = exchange_of("Q", "A");
  expected.messages[1].reasoning = "R";
  expect_all_give(
      expected,
      {answered_by("'content': 'A', 'reasoning_content': 'R', 'reasoning': 'R'"),
       answered_by("'content': 'A', 'thinking': 'R'"),
       answered_by(
           "'content': [{'type': 'thinking', 'thinking': 'R'}, {'type': 'text', 'text': 'A'}]"),
       "{'question': 'Q', 'reasoning': 'R', 'answer': 'A'}"});
}

TEST(Layouts, OfToolUse) {
  Conversation expected = {
      {{Role::kUser, "Q"}, {Role::kAssistant}, {Role::kTool, json("{'n': 4}")}}};
  expected.messages[1].tool_calls_json =
      json("[{'type':'function','function':{'name':'f','arguments':{'z':1.0,'a':null}}}]");
  const std::string schema =
      "{'name':'f','parameters':{'properties':{'z':{},'a':{}},'required':['a']}}";
  expected.tools_json = json("[{'type':'function','function':" + schema + "}]");
  const std::string tools = "'tools': [{'type': 'function', 'function': " + schema + "}]";
  const std::string call = "{'name': 'f', 'arguments': {'z': 1.0, 'a': null}}";
  const std::string result = "{'role': 'tool', 'content': '{`n`: 4}'}";
  const auto calling = [&](const std::string& fields) {
    return "'messages': [" + kUser + ", {'role': 'assistant', " + fields + "}, " + result + "]";
  };
  expect_all_give(
      expected,
      {"{" + tools + ", " +
           calling("'content': null, 'tool_calls': [{'type': 'function', 'function': " + call +
                   "}]") +
           "}",
       "{" + tools + ", " +
           calling("'tool_calls': [{'index': 0, 'function': {'name': 'f', 'arguments': '{`z`: 1.0, "
                   "`a`: null}'}}]") +
           "}",
       "{" + tools + ", " +
           calling(
               "'content': [{'type': 'tool_use', 'name': 'f', 'input': {'z': 1.0, 'a': null}}]") +
           "}",
       "{" + tools + ", " +
           calling(
               "'tool_calls': [{'function': {'name': 'f', 'arguments': '{`z`: 1.0, `a`: null}', "
               "'parsed_arguments': {'z': 1.0}}}]") +
           "}",
       "{'functions': [" + schema + "], " + calling("'function_call': " + call) + "}",
       ("{'conversations': [{'from': 'human', 'value': 'Q'}, {'from': 'function_call', 'value': "
        "'{`name`: `f`, `arguments`: {`z`: 1.0, `a`: null}}'}, {'from': 'observation', 'value': "
        "{'n': 4}}], 'tools': '[{`name`: `f`, `parameters`: {`properties`: {`z`: {}, `a`: {}}, "
        "`required`: [`a`]}}]'}"),
       // As it comes back from Parquet, beside records with other tools.
       "{'tools': [{'type': 'function', 'function': {'name': 'f', 'description': null, "
       "'parameters': {'properties': {'z': {'default': null}, 'a': {}, 'b': null}, 'required': "
       "['a']}}}], 'messages': [{'role': 'user', 'content': 'Q', 'tool_calls': null}, {'role': "
       "'assistant', 'content': null, 'tool_calls': [{'id': null, 'type': 'function', 'function': "
       "{'name': 'f', 'arguments': {'z': 1.0, 'a': null, 'b': null}}}]}, " +
           result + "]}"});
}

TEST(Layouts, KeepAConstantNullThatIsNoPadding) {
  Conversation expected = exchange_of("Q", "A");
  expected.tools_json =
      json("[{'name':'f','parameters':{'anyOf':[{'const':null},{'type':'string'}]}}]");
  expect_all_give(expected, {"{" + kMessages +
                             ", 'tools': [{'name': 'f', 'description': null, 'parameters': "
                             "{'anyOf': [{'const': null}, {'type': 'string', 'const': null}]}}]}"});
}

TEST(Layouts, CallsInMessagesOfTheirOwnJoinTheirTurn) {
  Conversation expected = exchange_of("Q", "A");
  expected.messages[1].tool_calls_json = json(
      "[{'type':'function','function':{'name':'f','arguments':{}}},"
      "{'id':'7','type':'function','function':{'name':'g','arguments':{}}}]");
  expect_all_give(expected,
                  {"[" + kUser + ", " + kAnswer +
                   ", {'role': 'tool_call', 'content': '{`name`: `f`}'}, {'role': "
                   "'tool_call', 'content': {'name': 'g', 'arguments': '', 'id': '7'}}]"});
  const Conversation thought = parse_conversation(
      json("[{'from': 'function_call', 'value': '<think>\\nR\\n</think>\\n\\n{`name`: `f`}'}]"));
  EXPECT_EQ(thought.messages[0].reasoning, "R");
}

TEST(Layouts, WhatATemplatePrintsKeepsItsOrderItsNumbersAndItsNulls) {
  const std::string arguments =
      "{'z':1.0,'y':1,'x':-0.1,'w':123456789012345678901234567890,'v':null,'é':[null]}";
  const std::string calls =
      "[{'id':'7','function':{'arguments':" + arguments + ",'name':'f'},'type':'function'}]";
  const std::string tools = "[{'name':'f','parameters':{'properties':{'v':{'default':null}}}}]";
  const Conversation read = parse_conversation(
      json("{'messages': [{'role': 'assistant', 'tool_calls': " + calls +
           "}, {'tool_call_id': '7', "
           "'role': 'tool', 'content': '4', 'name': 'f', 'x': null}], 'tools': " +
           tools +
           ", 'documents': [{'title': 't', 'url': null, 'text': 'd'}], 'enable_thinking': false, "
           "'chat_template_kwargs': {'z': 2.50, 'a': null}}"));
  EXPECT_EQ(read.messages[0].tool_calls_json, json(calls));
  EXPECT_EQ(read.messages[1].other_fields_json, json("{'tool_call_id':'7','name':'f'}"));
  EXPECT_EQ(read.tools_json, json(tools));
  EXPECT_EQ(read.documents_json, json("[{'title':'t','text':'d'}]"));
  EXPECT_EQ(read.variables_json, json("{'z':2.5,'enable_thinking':false}"));
}

TEST(Layouts, AFieldThatWouldChangeTheMeaningIsRefusedByName) {
  const std::string pair = "{'prompt': 'Q', 'completion': 'A', ";
  const std::string exchange = "{'question': 'Q', 'answer': 'A', ";
  const std::string chat = "{" + kMessages + ", ";
  const std::vector<std::pair<std::string, std::string>> causes = {
      {answered_by("'content': 'A', 'weight': 0.5"), "message 2: 'weight' is 0.5"},
      {answered_by("'content': 'A', 'weight': -1"), "'weight' is -1"},
      {answered_by("'content': 'A', 'weight': 1, 'train': false"), "disagree"},
      {answered_by("'content': 'A', 'train_detail': [{'begin_offset': 0}]"), "'train_detail'"},
      {answered_by("'content': [{'type': 'text', 'text': 'A', 'train': false}]"),
       "'train' of a part"},
      {answered_by("'content': [{'type': 'image_url', 'image_url': {}}]"), "'image_url'"},
      {answered_by("'content': [{'type': 'input_audio'}]"), "'input_audio'"},
      {answered_by("'content': 'A', 'images': ['a.png']"), "'images'"},
      {answered_by("'content': 'A', 'thinking': 'R', 'reasoning': 'S'"), "'thinking' differs"},
      {answered_by("'content': null"), "'content' is null"},
      {answered_by("'tool_calls': [{'name': 'f', 'arguments': '{`a`'}]"), "'arguments': not valid"},
      {answered_by("'tool_calls': [{'type': 'custom', 'name': 'f'}]"), "'custom'"},
      {"[{'role': 'user', 'content': 'Q', 'train': true}]", "'train' on a user turn"},
      {"[{'role': 'user', 'content': 'Q', 'weight': 1}, {'role': 'assistant', 'content': 'A', "
       "'weight': 0}]",
       "'weight' 1"},
      {"[{'role': 'user', 'content': 'Q', 'reasoning': 'R'}]", "a user turn has reasoning"},
      {"[{'role': 'bot', 'content': 'A'}]", "unknown role 'bot'"},
      {"{'messages': 'a'}", "not a list"},
      {"{'messages': []}", "no messages"},
      {"{'messages': [" + kUser + "], 'response': 'A'}", "'response'"},
      {"{'messages': [" + kAnswer + "], 'prompt': 'Q'}", "'prompt'"},
      {"{'messages': [{'role': 'system', 'content': 'S'}], 'system': 'T'}", "'system'"},
      {chat + "'images': ['a.png']}", "'images'"},
      {chat + "'label': false}", "'label'"},
      {chat + "'chosen': 'B', 'rejected': 'C'}", "'rejected'"},
      {chat + "'input_ids': [1]}", "'input_ids'"},
      {chat + "'labels': [-100, 1]}", "'labels'"},
      {chat + "'weight': 2}", "'weight'"},
      {chat + "'train': false}", "'train'"},
      {chat + "'history': [['q', 'a']]}", "'history'"},
      {chat + "'reasoning': 'R'}", "'reasoning'"},
      {chat + "'tools': ['search']}", "'tools'"},
      {chat + "'enable_thinking': true, 'chat_template_kwargs': {'enable_thinking': false}}",
       "differs"},
      {pair + "'system': 'S'}", "'system'"},
      {pair + "'tools': [{'name': 'f'}]}", "'tools'"},
      {pair + "'context': 'C'}", "'context'"},
      {pair + "'label': 'False'}", "'label'"},
      {exchange + "'context': 'C'}", "'context'"},
      {exchange + "'choices': ['A', 'B']}", "'choices'"},
      {exchange + "'instruction': 'I'}", "'question'"},
      {exchange + "'response': 'B'}", "'answer'"},
      {exchange + "'text': 'passage'}", "'text' does not hold it"},
      {"{'prompt': 'Q', 'chosen': 'A', 'rejected': 'B'}", "preferences"},
      {"{'prompt': 'Q'}", "this has 'prompt'"},
      {"{'question': 'Q', 'answer': {'a': 1}}", "'answer' is object"},
      {"{'text': null}", "'text' is null"},
      {"{'chat': [" + kUser + "]}", "If 'chat' holds messages"}};
  for (const auto& [record, cause] : causes) expect_refusal(json(record), cause);
}

TEST(Layouts, UnusedFieldsAreListedOnceAndUpToABound) {
  EXPECT_THAT(
      read_bytes(json("{'id': 1, " + kMessages +
                      ", 'text': 't', 'tools': [], 'x': null}\n"
                      "{'id': 2, 'instruction': 'Q', 'input': '', 'output': 'A', 'source': 's'}"))
          .summary.unused_fields,
      ElementsAre("id", "text", "source"));
  std::string many;
  for (int i = 0; i < 40; ++i) many += format("{{\"text\": \"a\", \"k{}\": 1}}\n", i);
  EXPECT_EQ(read_bytes(many).summary.unused_fields.size(), 16);
}

TEST(Layouts, AConversationNeedsNoAnswer) {
  const Conversation expected = {{{Role::kUser, "Q"}}};
  expect_all_give(expected, {"{'messages': [" + kUser + "]}"});
  for (const std::string& text : {"[" + kUser + "]", "\xEF\xBB\xBF{'messages': [" + kUser + "]}\n",
                                  "{'prompt': [" + kUser + "]}", std::string("{'prompt': 'Q'}"),
                                  std::string("{'instruction': 'Q'}")}) {
    EXPECT_EQ(parse_conversation(json(text)), expected) << text;
  }
  for (const char* text : {"{'text': 'Q'}", "{'prompt': 'Q'} {}", "[]", "7", ""})
    EXPECT_THROW(parse_conversation(json(text)), Error) << text;
}

}  // namespace
}  // namespace ingot::ptq

// tools/oracles/check_schemas.py has Python's jsonschema judge sampled answers.

#include "core/io/record_json.h"
#include "core/testing.h"
#include "runtime/constraints/testing.h"
#include "runtime/session.h"

namespace ingot::runtime {
namespace {

using namespace ingot::testing;
using Texts = std::vector<std::string>;

std::shared_ptr<const Constraint> constraint_of(const AnswerFormat& format,
                                                const Reasoning& reasoning = {}) {
  static const auto kGuide = make_guide(chat_model().tokenizer(), chat_model().spec().vocabulary);
  return kGuide->guide({format, reasoning}).constraint;
}

void expect_language(const AnswerFormat& format, const Texts& inside, const Texts& outside,
                     const Reasoning& reasoning = {}) {
  SCOPED_TRACE(format.schema.value_or(format.regex.value_or("")));
  const auto constraint = constraint_of(format, reasoning);
  for (const std::string& text : inside) EXPECT_TRUE(allows(*constraint, text)) << text;
  for (const std::string& text : outside) EXPECT_FALSE(allows(*constraint, text)) << text;
}

TEST(Schemas, HoldNumbers) {
  expect_language({R"({"type": "integer"})"}, {"0", "-12", " 7"},
                  {"", "01", "1.5", std::string(19, '9')});
  expect_language({R"({"type": "integer", "exclusiveMinimum": -2.5, "exclusiveMaximum": 10})"},
                  {"-2", "9"}, {"-3", "10"});
  expect_language({R"({"type": "number", "minimum": 0, "maximum": 1.5})"}, {"0", "0.25", "1.5"},
                  {"-0.1", "1.51", "1e9"});
  expect_language({R"({"type": "integer", "multipleOf": 7})"}, {"0", "-14", "700007"}, {"8", "-0"});
  expect_language({R"({"type": "number", "multipleOf": 5, "minimum": -12, "maximum": 7})"},
                  {"-10", "0", "5"}, {"-15", "10", "2.5"});
}

TEST(Schemas, HoldStrings) {
  expect_language({R"({"type": "string"})"}, {R"("")", R"("é\n\"\ud83d\ude00")"},
                  {"\"\t\"", R"("\ud83d")", R"("\x")", "\"<|im_end|>\""});
  expect_language({R"({"type": "string", "minLength": 2, "maxLength": 3})"}, {R"("éé€")"},
                  {R"("a")", R"("abcd")", "\"a\tb\""});
  expect_language({R"({"pattern": "^a+$|b\\d"})"}, {R"("aa")", R"("xb1y")"},
                  {R"("xa")", R"("b1"")"});
  expect_language({R"({"type": "string", "format": "date"})"},
                  {R"("2024-02-29")", R"("2000-02-29")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
}

TEST(Schemas, HoldListsAndObjects) {
  expect_language(
      {R"({"prefixItems": [{"const": 1}, {"const": 2}], "items": {"type": "null"}, "minItems": 1, "maxItems": 3})"},
      {"[1]", "[1, 2,null]"}, {"[]", "[2]", "[1,null]", "[1,2,null,null]"});
  expect_language(
      {R"({"properties": {"a": {"type": "null"}, "b": false, "c": true}, "required": ["d"],
                       "additionalProperties": {"type": "boolean"}})"},
      {R"({"d":true})", "{\n  \"a\": null,\n  \"c\": [{}],\n  \"d\": false\n}"},
      {"{}", R"({"d":1})", R"({"b":1,"d":true})", R"({,"d":true})"});
  expect_language(
      {R"({"propertyNames": {"maxLength": 1}, "additionalProperties": {"const": 0}, "maxProperties": 2})"},
      {"{}", R"({"a":0,"b":0})"}, {R"({"ab":0})", R"({"a":1})", R"({"a":0,"b":0,"c":0})"});
}

TEST(Schemas, KeepKeywordsBesideOthers) {
  expect_language({R"({"enum": ["a", "long", 3], "type": "string", "maxLength": 2})"}, {R"("a")"},
                  {R"("long")", "3"});
  expect_language(
      {R"({"$defs": {"n": {"type": "integer", "minimum": 2}}, "$ref": "#/$defs/n", "maximum": 3})"},
      {"2", "3"}, {"1", "4"});
  expect_language({R"({"type": "integer", "anyOf": [{"maximum": -5}, {"minimum": 5}]})"},
                  {"-5", "6"}, {"0", "5.5", "null"});
  expect_language(
      {R"({"allOf": [{"properties": {"a": {"minimum": 1}}, "additionalProperties": false},
                                 {"properties": {"a": {"type": "integer"}, "b": true}, "required": ["a"]}]})"},
      {R"({"a":1})"}, {"{}", R"({"a":0})", R"({"a":1.5})", R"({"a":1,"b":1})"});
  expect_language(
      {R"({"oneOf": [{"properties": {"k": {"const": 1}}, "required": ["k"], "type": "object"},
                                 {"properties": {"k": {"const": 2}}, "required": ["k"], "type": "object"}]})"},
      {R"({"k":1})", R"({"k":2})"}, {"{}", R"({"k":3})"});
  expect_language({R"({"type": "array", "items": {"$ref": "#"}})"}, {"[[],[[]]]"}, {"[1]"});
}

TEST(Schemas, BoundWhiteSpace) {
  expect_language({R"({"type": "array"})"}, {"[ 1 ]", "[\n\t1\n]"},
                  {"[  1]", "[\n\n1]", "[1] ", "  [1]", "[\n" + std::string(25, ' ') + "1]"});
}

TEST(Schemas, NameWhatCannotBeEnforced) {
  for (const auto& [schema, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"not": {}})", "'not'"},
           {R"({"type": "array", "uniqueItems": true})", "'uniqueItems'"},
           {R"({"properties": {"a": {"maxlength": 3}}})", "'a': the keyword 'maxlength'"},
           {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "'oneOf'"},
           {R"({"pattern": "^a+$", "maxLength": 3})", "'maxLength'"},
           {R"json({"pattern": "a(?=b)"})json", "'pattern'"},
           {R"({"pattern": "a\"b"})", "'pattern'"},
           {R"({"type": "string", "format": "regex"})", "'format'"},
           {R"({"type": "number", "multipleOf": 0.1})", "'multipleOf'"},
           {R"({"type": "number", "minimum": 1e-9, "maximum": 1e-7})", "'maximum'"},
           {R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1e-6})", "'maximum'"},
           {R"({"enum": ["a"], "pattern": "b"})", "'pattern'"},
           {R"({"type": "object", "minProperties": 2})", "'minProperties'"},
           {R"({"$ref": "other.json"})", "'$ref'"},
           {R"({"$ref": "#"})", "lead to each other"}})
    EXPECT_THAT([&] { constraint_of({schema}); }, FailsWith(ErrorCode::kUnsupported, cause))
        << schema;
  for (const auto& [schema, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"({"type": "integer", "minimum": 3, "maximum": 2})", "no value fits"},
           {R"({"items": [{}]})", "'items' must be one schema"},
           {R"({"$ref": "#/$defs/a"})", "which the schema lacks"},
           {"3", "must be an object"}})
    EXPECT_THAT([&] { constraint_of({schema}); }, FailsWith(ErrorCode::kInvalidArgument, cause))
        << schema;
}

TEST(Formats, OthersMatchWhole) {
  expect_language({.regex = R"(^[A-C]{2}-\d+$|é.)"}, {"AB-12", "é\""}, {"AB-", "AB-1x", "é\n"});
  expect_language({.choices = {{"a\"b", "a", "x|y\n"}}}, {"a", "a\"b", "x|y\n"}, {"", "x", "a\""});
  expect_language({.grammar = "root ::= \"(\" root \")\" | [0-9]"}, {"((1))"}, {"((1)"});
  EXPECT_THAT([] { constraint_of({.regex = R"(\bword)"}); },
              FailsWith(ErrorCode::kUnsupported, "\\b"));
  EXPECT_THAT([] { constraint_of({.grammar = "root ::= other"}); },
              FailsWith(ErrorCode::kInvalidArgument, "other"));
  EXPECT_THAT([] { constraint_of({.schema = "{}", .regex = "a"}); },
              FailsWith(ErrorCode::kInvalidArgument, "only one"));
}

TEST(Formats, TakeLongLists) {
  Texts names;
  for (uint64_t i = 1; i <= 4000; ++i) names.push_back(format("{0:x}-{0}", i * 0x9E3779B97F4A7C15));
  const auto quoted = [](const std::string& name) { return '"' + name + '"'; };
  expect_language({.choices = names}, {names[0], names[3999]}, {names[1] + "0"});
  expect_language({print_record_json({{"enum", names}})}, {quoted(names[2000])}, {quoted("a")});
}

TEST(Formats, EndAnAnswerThatTakesEverLonger) {
  const auto constraint = constraint_of({.grammar = "root ::= root root | [a-z]"});
  EXPECT_THAT([&] { allows(*constraint, std::string(100'000, 'q')); },
              FailsWith(ErrorCode::kUnsupported, "too slow"));
}

TEST(Formats, ReadRegularExpressionsAsEcmaScriptDoes) {
  expect_language({.regex = "(ab*)?c"}, {"c", "abbc"}, {"bc"});
  expect_language({.regex = R"((?<n>[^\W\d_-]|\x41\u{e9}){2,}?[a-]{x})"}, {"aAé-{x}"},
                  {"a1-{x}", "a-{x}"});
  expect_language({.regex = "(^a|b$)"}, {"a", "b"}, {"ab"});
  for (const char* regex : {"a^b", "(a$)+", "(?i)a", R"((a)\1)", "(?<=a)b", "[[:alpha:]]", "a{,2}"})
    EXPECT_THAT([&] { constraint_of({.regex = regex}); },
                FailsWith(ErrorCode::kUnsupported, "cannot be enforced"))
        << regex;
  for (const char* regex : {"(a", "a)", "[a", "a**", "[b-a]", "a{2,1}", "a\\", R"(\u12)"})
    EXPECT_THAT([&] { constraint_of({.regex = regex}); },
                FailsWith(ErrorCode::kInvalidArgument, ""))
        << regex;
}

TEST(Formats, AllowOnlyWholeCharacters) {
  GenerateOptions options = {.sampling = Sampling{.temperature = 1000}};
  options.constraint = constraint_of({.grammar = R"(root ::= [^\x00-\x7f]{20})"});
  for (options.seed = 0; options.seed < 20; ++options.seed) {
    const Generation generation = Session(chat_model()).generate(std::vector{5}, options);
    std::string bytes;
    for (const int32_t token : generation.tokens) bytes += chat_model().tokenizer().bytes_of(token);
    EXPECT_EQ(bytes, generation.text);
  }
}

TEST(Formats, BeginAfterReasoning) {
  using enum Reasoning::Start;
  expect_language({.regex = "a"}, {"b</t>a", "</t>\n\na"}, {"a", "b</t>b</t>a"},
                  {kOpened, "<t>", "</t>"});
  expect_language({.grammar = "root ::= \"a\""}, {"a", "<t>b</t>\na"}, {"b</t>a"},
                  {kOptional, "<t>", "</t>"});
}

TEST(Formats, GiveTheSameTokensWithSpeculationAndInABatch) {
  GenerateOptions options = {
      .max_tokens = 200, .sampling = Sampling{.temperature = 1}, .logprobs = 2};
  options.constraint = constraint_of({.regex = "(ab|ab ){12}[0-9]{3}"});
  const std::vector<int32_t> prompt = {5, 6, 7};
  for (options.seed = 0; options.seed < 5; ++options.seed) {
    Session session(chat_model());
    std::vector<Session> others;
    for (int i = 0; i < 3; ++i) others.push_back(session.fork());
    const Generation alone = session.generate(prompt, options);
    EXPECT_THAT(alone.text, ::testing::MatchesRegex("(ab|ab ){12}[0-9]{3}"));
    EXPECT_EQ(alone.stop_reason, StopReason::kStopToken);

    std::vector<Request> requests = {{&others[0], prompt, options}, {&others[1], prompt, options}};
    requests[0].options.speculation = {.lookup = true, .draft = &others[2], .adapts = false};
    // It ends by itself even where that takes its last token.
    requests[1].options.max_tokens = std::ssize(alone.tokens);
    const std::vector<Generation> together = Session::generate_together(requests);
    EXPECT_GT(together[0].right_guesses, 0);
    for (const Generation& each : together) {
      EXPECT_EQ(each.tokens, alone.tokens);
      EXPECT_EQ(each.logprobs, alone.logprobs);
      EXPECT_EQ(each.stop_reason, StopReason::kStopToken);
    }
  }
}

}  // namespace
}  // namespace ingot::runtime

// What a client sends: schemas, regular expressions, grammars and requests. And what a model writes
// as calls of tools.

#include "core/io/json.h"
#include "core/random.h"
#include "runtime/constraints/testing.h"
#include "runtime/queries/query.h"
#include "runtime/text/utf8.h"
#include "tools/fuzz/targets.h"
#include "tools/serve/requests.h"

namespace ingot::fuzz {
namespace {

using testing::chat_model;

const runtime::Guide& guide() {
  static const auto kGuide = runtime::guide_for(chat_model());
  return *kGuide;
}

// By random tokens among those allowed. None if it does not end soon.
std::optional<std::string> text_under(const runtime::AnswerFormat& format) {
  const auto matcher = guide().guide({format}).constraint->start();
  Random random(1);
  std::string text;
  for (int step = 0; step < 60; ++step) {
    if (matcher->is_over()) return text;
    std::vector<float> logits(chat_model().spec().vocabulary);
    matcher->restrict(logits, {});
    if (std::ranges::count(logits, 0.0f) == 0) break;
    const int32_t token = choose_token(logits, {.temperature = 1}, random.uniform());
    matcher->accept(token);
    text += chat_model().tokenizer().bytes_of(token);
  }
  return std::nullopt;
}

void run_schema(std::string_view input) {
  const std::optional<std::string> text = text_under({std::string(input)});
  expect(!text || Json::accept(*text), "a finished answer is JSON");
}

std::vector<std::string> schema_seeds() {
  return {
      R"({"type": "object", "required": ["a"], "properties": {"a": {"enum": [1, "x", [null]]},
              "b": {"type": ["number", "null"], "minimum": -1.5, "exclusiveMaximum": 20}}})",
      R"({"$defs": {"n": {"type": "integer", "multipleOf": 3}}, "prefixItems": [{"$ref": "#/$defs/n"}],
              "items": {"allOf": [{"maxLength": 3}, {"minLength": 1}]}, "maxItems": 3})",
      R"({"oneOf": [{"type": "string", "pattern": "^[a-c]{2}$"}, {"type": "object", "maxProperties": 1,
              "propertyNames": {"format": "ipv4"}, "additionalProperties": {"const": true}}]})"};
}

void run_regex(std::string_view input) { text_under({.regex = std::string(input)}); }
void run_grammar(std::string_view input) { text_under({.grammar = std::string(input)}); }

std::vector<std::string> regex_seeds() { return {R"(^(a|[^\d\]x-z]){2,4}\.é?$|\u00e9+)"}; }
std::vector<std::string> grammar_seeds() {
  return {
      "root ::= item (\",\" item){0,3}  # A list.\nitem ::= [a-z\\n]+ | \"(\" root \")\" | "
      "Token(7)"};
}

void run_request(std::string_view input) {
  const bool is_chat = input.find("messages") != std::string_view::npos;
  if (!is_chat && input.find("input") != std::string_view::npos) {
    serve::read_embedding_request(input);
    return;
  }
  const serve::CompletionRequest request = serve::read_completion_request(input, is_chat);
  const runtime::PreparedQuery query(
      chat_model(), request.query_for(request.prompts.front(), chat_model(), 0), &guide(), 2000);
  expect(!query.prompt().empty(), "a request has a prompt");
}

std::vector<std::string> request_seeds() {
  return {
      format(
          R"({{"messages": [{{"role": "user", "content": "Hi"}}], "tools": {}, "logprobs": true, "top_logprobs": 2,
                    "tool_choice": {{"type": "function", "function": {{"name": "weigh"}}}}}})",
          testing::kTools),
      R"({"prompt": [[1, 2], "a"], "echo": true, "logprobs": 1, "n": 2, "stop": ["x"], "logit_bias": {"3": -1}, "seed": 1,
              "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "null"}}}, "top_p": 0.5})",
      R"({"input": ["a"], "encoding_format": "base64", "dimensions": 3})"};
}

// The text is read in each syntax, and at least one must take it.
void run_calls(std::string_view input) {
  static const std::vector<runtime::PreparedQuery> kQueries = [] {
    std::vector<runtime::PreparedQuery> queries;
    for (const testing::CallSyntax& syntax : testing::kCallSyntaxes) {
      queries.emplace_back(
          testing::model_calling(syntax),
          runtime::Query{runtime::Conversation{{{runtime::Role::kUser, "Hi"}}, testing::kTools}},
          &guide(), 2000);
    }
    return queries;
  }();
  runtime::check_utf8(input);
  size_t calls = 0;
  for (runtime::PreparedQuery query : kQueries) {
    query.read(input);
    runtime::AnswerText rest;
    for (const runtime::ToolCall& call :
         query.finish({.stop_reason = runtime::StopReason::kStopToken}, rest).tool_calls) {
      expect(Json::accept(call.arguments_json) && call.arguments_json.starts_with('{'),
             "arguments are a JSON object");
      ++calls;
    }
  }
  require(calls > 0, "it holds no call");
}

std::vector<std::string> call_seeds() {
  std::vector<std::string> seeds;
  for (const testing::CallSyntax& syntax : testing::kCallSyntaxes)
    seeds.emplace_back(syntax.written);
  return seeds;
}

}  // namespace

const Target kSchema = {schema_seeds, run_schema};
const Target kRegex = {regex_seeds, run_regex};
const Target kGrammar = {grammar_seeds, run_grammar};
const Target kRequest = {request_seeds, run_request};
const Target kCalls = {call_seeds, run_calls};

}  // namespace ingot::fuzz

// Data files, up to their records. data_targets.cc goes on to tokens.

#include <zlib.h>

#include "core/io/file.h"
#include "core/io/json_records.h"
#include "ptq/data/reader.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

void check_json(const std::string& text, char opening) {
  if (text.empty()) return;
  expect(text[0] == opening && RecordJson::accept(text),
         "what has a structure is JSON of its type");
}

void check(const runtime::Conversation& conversation) {
  expect(!conversation.messages.empty(), "a conversation has a message");
  for (const runtime::Message& message : conversation.messages) {
    expect(message.role == runtime::Role::kAssistant ||
               (message.reasoning.empty() && message.tool_calls_json.empty()),
           "only the assistant reasons and calls tools");
    check_json(message.other_fields_json, '{');
    check_json(message.tool_calls_json, '[');
    if (message.tool_calls_json.empty()) continue;
    for (const RecordJson& call : RecordJson::parse(message.tool_calls_json)) {
      const RecordJson& function = call.at("function");
      expect(call.at("type") == "function" && function.at("name").is_string() &&
                 function.at("arguments").is_object(),
             "a call has a name and an object of arguments");
    }
  }
  check_json(conversation.tools_json, '[');
  check_json(conversation.documents_json, '[');
  check_json(conversation.variables_json, '{');
}

std::string gzipped(std::string_view bytes) {
  const std::filesystem::path path = file_holding("", "packed");
  gzFile file = gzopen(path.c_str(), "wb1");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return read_file(path);
}

// The input's size chooses the file's name, and whether a column is named.
void run_file(std::string_view input) {
  const ptq::ReadOptions options = {input.size() % 7 == 0 ? std::optional<std::string>("text")
                                                          : std::nullopt};
  size_t text_bytes = 0;
  size_t records = 0;
  const auto take_record = [&](const ptq::Record& record) {
    ++records;
    if (const auto* conversation = std::get_if<runtime::Conversation>(&record))
      check(*conversation);
    if (const auto* document = std::get_if<ptq::Document>(&record))
      expect(!document->text.empty(), "a document is not empty");
  };
  ptq::read_data(file_holding(input, input.size() % 3 == 0 ? "input.csv" : "input"), options,
                 {[&](std::string_view block) { text_bytes += block.size(); }, take_record});
  expect((text_bytes > 0) != (records > 0), "a file holds either text or records");
}

// Each gets a size at which `run_file` names no column.
std::vector<std::string> file_seeds(std::vector<std::string> texts) {
  texts.push_back(gzipped(texts[0]));
  for (std::string& text : texts) {
    if (text.size() % 7 == 0) text += text[0] == '\x1F' ? std::string(1, '\0') : "\n";
  }
  return texts;
}

std::vector<std::string> conversation_seeds() {
  return {
      R"({"tools": [{"type": "function", "function": {"name": "f", "description": null, "parameters":
          {"properties": {"a": {"items": {"required": ["b"]}}}, "required": ["a"]}}}],
          "messages": [{"role": "user", "content": [{"type": "text", "text": "Q"}], "tool_calls": null},
          {"role": "assistant", "content": null, "thinking": "R", "weight": 0, "tool_calls": [{"id": "1",
          "type": "function", "function": {"name": "f", "arguments": {"a": [{"b": null}], "c": 1.0}}}]},
          {"role": "tool", "content": {"n": 4}, "name": "f"}], "system": "S", "enable_thinking": true,
          "documents": [{"text": "d", "url": null}], "chat_template_kwargs": {"x": 1}, "label": true})",
      R"({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A", "train": true},
          {"from": "function_call", "value": "<think>R</think>{\"name\": \"f\", \"arguments\": \"{}\"}"},
          {"from": "observation", "value": "4"}], "tools": "[{\"name\": \"f\"}]", "id": NaN})",
      R"({"instruction": "I", "input": "J", "output": 42, "history": [["q", "a"]], "reasoning": "R",
          "text": "I J 42", "labels": [1], "weight": 1})",
      R"({"prompt": [{"role": "user", "content": "Q"}], "completion": [{"role": "assistant", "content":
          [{"type": "reasoning", "value": "R"}, {"type": "tool_use", "name": "f", "input": {}}]}]})",
      R"({"prompt": "S Q", "completion": " A", "system": "S", "context": "Q"})"};
}

std::vector<std::string> json_seeds() {
  std::vector<std::string> texts = conversation_seeds();
  texts.push_back(format("[{},\r\n{}]\n{{\"text\": \"caf\\u00e9\"}}", texts[2], texts[4]));
  texts.emplace_back(
      "[{\"role\": \"user\", \"content\": \"Q\"}]\n[{\"from\": \"gpt\", \"value\": \"A\"}]");
  return file_seeds(texts);
}

std::vector<std::string> csv_seeds() {
  std::vector<std::string> seeds = file_seeds(
      {"\xEF\xBB\xBFTitle,\r\n\r\n,Question,Answer\r\n0,\"A, \"\"b\"\"\r\nc\",5\" café\r\n,,\r\n",
       "sep=;\ninstruction;input;output;history\rI;;O;\"[[\"\"q\"\", \"\"a\"\"]]\"\r",
       "messages\tenable_thinking\n[{\"role\": \"user\", \"content\": \"Q\"}]\tTrue\n",
       "prompt, completion\n\"P, p\", C\n", "text\nOne, two\n\"Three\"\n",
       "[1] Prose, with commas; and\ttabs.\n{So} it goes\n"});
  seeds.emplace_back("\xFF\xFEt\0e\0x\0t\0\n\0a\0", 14);
  return seeds;
}

void run_conversation(std::string_view input) { check(ptq::parse_conversation(input)); }

}  // namespace

const Target kJsonData = {json_seeds, run_file};
const Target kCsvData = {csv_seeds, run_file};
const Target kConversation = {conversation_seeds, run_conversation};

}  // namespace ingot::fuzz
